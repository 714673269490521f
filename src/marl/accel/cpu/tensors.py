"""Torch's tensors as the arrays that kernels take."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.accel.witness import DeclinedError, Witness


def kernels_serve(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32


def require_cpu(witness: Witness, weights: list[Tensor]) -> list[Tensor]:
    if not witness.see(kernels_serve, weights[0]):
        raise DeclinedError("its kernel is for float32 on the CPU")
    return weights


def are_hooked(weights: Sequence[Tensor]) -> bool:
    return any(w._backward_hooks or w._post_accumulate_grad_hooks for w in weights)


def array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def constants(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """For a kernel that finds the gradients of the weights alone."""
    if any(tensor.requires_grad for tensor in tensors):
        raise DeclinedError("an input needs a gradient")
    return [*map(array, tensors)]


class Views:
    """Of weights that are read again and again. Making them anew would cost more than a look."""

    def __init__(
        self, weights: Sequence[Tensor], arrange: Callable[[list[np.ndarray]], list[Any]] = list
    ) -> None:
        self._weights, self._arrange = weights, arrange
        self._places: list[int] = []
        self._arranged: list[Any] = []

    def now(self) -> list[Any]:
        # Training and loading write weights in place, but assigning their data moves them.
        places = [*map(Tensor.data_ptr, self._weights)]
        if places != self._places or not all(map(Tensor.is_contiguous, self._weights)):
            arrays = [*map(array, self._weights)]
            self._places = [own.ctypes.data for own in arrays]  # a copy's is not the weight's
            self._arranged = self._arrange(arrays)
        return self._arranged
