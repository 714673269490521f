"""Running compiled forward and backward passes as one step of autograd."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.accel.cpu.passes import Gradients, Pass
from marl.accel.cpu.shares import on_each, shares_of, size_of, summed
from marl.accel.cpu.tensors import array

Shares = list[tuple[Pass, slice]]


def with_gradients(
    value: Tensor, weights: Sequence[Tensor], gradients: Sequence[np.ndarray]
) -> Tensor:
    """A scalar that autograd can take back to ``weights``, whose gradients a kernel has found."""
    known: Tensor = _Known.apply(value, [*map(torch.from_numpy, gradients)], *weights)
    return known


def run_pass(kind: type[Pass], inputs: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
    """``inputs[0]`` is ``[B, T, A, ...]``. There is no second derivative."""
    if torch.is_grad_enabled() and any(t.requires_grad for t in (*inputs, *weights)):
        return list(_Differentiable.apply(kind, len(inputs), *inputs, *weights))
    return _forward(kind, inputs, weights, None)[0]


def refuse_second_derivative() -> None:
    """Call in a backward pass. Torch's own guard would let it pass silently as zero."""
    if torch.is_grad_enabled():
        raise RuntimeError(
            "marl's kernels have no second derivative (create_graph=True). Add backend=torch."
        )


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
    shape = (*rows[0].shape[:2], 1) if kind.is_per_team else rows[0].shape
    shares = [(kind(arrays, wanted), part) for part in shares_of(shape, size_of(arrays))]
    outputs = on_each(lambda own, part: own.forward(*(x[part] for x in rows)), shares)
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

        def run(own: Pass, part: slice) -> tuple[Gradients, Sequence[np.ndarray]]:
            return own.backward(*(None if d is None else d[part] for d in given))

        d_inputs, d_weights = zip(*on_each(run, ctx.shares), strict=True)
        of_inputs = map(_joined, zip(*d_inputs, strict=True))
        return None, None, *of_inputs, *map(torch.from_numpy, summed(d_weights))


class _Known(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, gradients: Sequence[Tensor], *_: Tensor) -> Tensor:
        ctx.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(ctx: Any, d_value: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        return None, None, *torch._foreach_mul(ctx.gradients, float(d_value))
