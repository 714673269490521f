"""Fields that a batch derives from stored ones, when they are first read."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from torch import Tensor

Transform = Callable[[Tensor], Tensor]


class OneHot:
    """``[..., branches]`` indices to ``[..., sum(out_dim)]`` floats, branch after branch."""

    def __init__(self, out_dim: int | Sequence[int]) -> None:
        sizes = [out_dim] if isinstance(out_dim, int) else list(out_dim)
        self.width = sum(sizes)
        self._offsets = [0, *accumulate(sizes)][:-1]

    def __call__(self, indices: Tensor) -> Tensor:
        encoded = torch.zeros(*indices.shape[:-1], self.width, device=indices.device)
        offsets = torch.tensor(self._offsets, dtype=torch.long, device=indices.device)
        return encoded.scatter_(-1, indices.long() + offsets, 1.0)


def join_agents(observations: Tensor) -> Tensor:
    """``[B, T, A, F]`` to ``[B, T, A * F]``."""
    return observations.flatten(2)
