"""What every compiled forward and backward pass is. These need no torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

Gradients = Sequence[np.ndarray | None]


class Pass(ABC):
    """A function of some episodes, ``[B, ...]`` in and out, that keeps what its gradients need."""

    n_unread = 0  # the first outputs, which backward does not read and callers may overwrite
    is_per_team = False  # True if it uses its weights once a row, and not once for each agent

    def __init__(self, weights: list[np.ndarray], wanted: Sequence[bool] | None) -> None:
        self.weights = weights
        self.wanted = wanted  # by input, whether its gradient is; None if no backward will follow

    @abstractmethod
    def forward(self, *inputs: Any) -> Sequence[np.ndarray]: ...

    @abstractmethod
    def backward(self, *d_outputs: Any) -> tuple[Gradients, Sequence[np.ndarray]]:
        """The inputs' gradients, and the weights'. An output that was not used has None."""


def require_shape(name: str, given: Any, shape: Sequence[int]) -> None:
    """Of an array, or of its shape. Compiled code checks no index."""
    if (own := getattr(given, "shape", given)) != tuple(shape):
        raise ValueError(f"The shape of {name} is {tuple(own)}, not {tuple(shape)}.")
