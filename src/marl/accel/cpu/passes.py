"""Running compiled forward and backward passes as one step of autograd, on up to two cores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from marl.accel.cpu.second_core import both
from marl.accel.witness import DeclinedError, Witness

T = TypeVar("T")
Gradients = Sequence[np.ndarray | None]

WORTH_SPLITTING = 30e6  # rows times weights


class Pass(ABC):
    """A function of some episodes, ``[B, ...]`` in and out, that keeps what its gradients need."""

    n_unread = 0  # the first outputs, which backward does not read and callers may overwrite

    def __init__(self, weights: list[np.ndarray], wanted: Sequence[bool] | None) -> None:
        self.weights = weights
        self.wanted = wanted  # by input, whether its gradient is; None if no backward will follow

    @abstractmethod
    def forward(self, *inputs: Any) -> Sequence[np.ndarray]: ...

    @abstractmethod
    def backward(self, *d_outputs: Any) -> tuple[Gradients, Sequence[np.ndarray]]:
        """The inputs' gradients, and the weights'. An output that was not used has None."""


Shares = list[tuple[Pass, slice]]


def kernels_serve(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32


def require_cpu(witness: Witness, weights: list[Tensor]) -> list[Tensor]:
    if not witness.see(kernels_serve, weights[0]):
        raise DeclinedError("its kernel is for float32 on the CPU")
    return weights


def with_gradients(value: Tensor, weights: Sequence[Tensor], gradients: Sequence[Tensor]) -> Tensor:
    """A scalar that autograd can take back to ``weights``, whose gradients a kernel has found."""
    known: Tensor = _Known.apply(value, gradients, *weights)
    return known


def run_pass(kind: type[Pass], inputs: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
    """``inputs[0]`` is ``[B, T, A, ...]``. There is no second derivative."""
    if torch.is_grad_enabled() and any(t.requires_grad for t in (*inputs, *weights)):
        return list(_Differentiable.apply(kind, len(inputs), *inputs, *weights))
    return _forward(kind, inputs, weights, None)[0]


def require_shape(name: str, given: np.ndarray | Tensor, shape: Sequence[int]) -> None:
    """Compiled code checks no index."""
    if given.shape != tuple(shape):
        raise ValueError(f"The shape of {name} is {tuple(given.shape)}, not {tuple(shape)}.")


def refuse_second_derivative() -> None:
    """Call in a backward pass. Torch's own guard would let it pass silently as zero."""
    if torch.is_grad_enabled():
        raise RuntimeError(
            "marl's kernels have no second derivative (create_graph=True). Add backend=torch."
        )


def array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def constants(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """For a kernel that finds the gradients of the weights alone."""
    if any(tensor.requires_grad for tensor in tensors):
        raise DeclinedError("an input needs a gradient")
    return [*map(array, tensors)]


def halves(shape: Sequence[int], weights: Sequence[Tensor]) -> list[slice]:
    """One core takes the same halves as two, so that the gradients are summed alike."""
    half = shape[0] // 2
    splits = half and math.prod(shape[:3]) * sum(w.numel() for w in weights) >= WORTH_SPLITTING
    return [slice(half), slice(half, None)] if splits else [slice(None)]


def on_each(job: Callable[..., T], shares: Sequence[tuple[Any, ...]]) -> Sequence[T]:
    """``job(*share)`` for one share or two."""
    first, *second = (partial(job, *share) for share in shares)
    return both(first, *second) if second else [first()]


def summed(by_share: Sequence[Sequence[np.ndarray]]) -> list[Tensor]:
    return [torch.from_numpy(sum(rest, d)) for d, *rest in zip(*by_share, strict=True)]


def _joined(parts: Sequence[Any]) -> Any:
    if parts[0] is None:
        return None
    return torch.from_numpy(np.concatenate(parts) if len(parts) > 1 else parts[0])


def _forward(
    kind: type[Pass],
    inputs: Sequence[Tensor],
    weights: Sequence[Tensor],
    wanted: Sequence[bool] | None,
) -> tuple[list[Tensor], Shares]:
    rows, arrays = [*map(array, inputs)], [*map(array, weights)]
    shares = [(kind(arrays, wanted), half) for half in halves(inputs[0].shape, weights)]
    outputs = on_each(lambda own, half: own.forward(*(x[half] for x in rows)), shares)
    return [_joined(parts) for parts in zip(*outputs, strict=True)], shares


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kind: type[Pass], n_inputs: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        wanted = ctx.needs_input_grad[2 : 2 + n_inputs]
        outputs, ctx.shares = _forward(kind, tensors[:n_inputs], tensors[n_inputs:], wanted)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors, *outputs[kind.n_unread :])
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        _ = ctx.saved_tensors  # reading them raises if one has been changed in place
        given = [None if d is None else array(d) for d in d_outputs]

        def run(own: Pass, half: slice) -> tuple[Gradients, Sequence[np.ndarray]]:
            return own.backward(*(None if d is None else d[half] for d in given))

        d_inputs, d_weights = zip(*on_each(run, ctx.shares), strict=True)
        return None, None, *map(_joined, zip(*d_inputs, strict=True)), *summed(d_weights)


class _Known(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, gradients: Sequence[Tensor], *_: Tensor) -> Tensor:
        ctx.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(ctx: Any, d_value: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        return None, None, *torch._foreach_mul(ctx.gradients, float(d_value))
