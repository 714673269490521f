"""A GRU over a team's sequences: a compiled kernel on the CPU, and plain PyTorch elsewhere."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from marl.ops import gru_kernel, step_kernels
from marl.ops.second_core import both

T = TypeVar("T")

ROWS_WORTH_SPLITTING = 1000


class GRUWeights(NamedTuple):
    """As ``nn.GRUCell`` has them, behind an axis G: 1 if the agents share them, else A."""

    weight_ih: Tensor  # [G, 3H, F]
    weight_hh: Tensor  # [G, 3H, H]
    bias_ih: Tensor  # [G, 3H]
    bias_hh: Tensor  # [G, 3H]


def gru(x: Tensor, h0: Tensor, advance: Tensor, weights: GRUWeights) -> Tensor:
    """The state after each row: ``[B, T, A, F]`` and ``[B, A, H]`` to ``[B, T, A, H]``.

        r = σ(W_ir x + b_ir + W_hr h + b_hr)        z = σ(W_iz x + b_iz + W_hz h + b_hz)
        n = tanh(W_in x + b_in + r (W_hn h + b_hn))      h' = (1 - z) n + z h

    Where ``advance`` ``[B, T, A]`` is False the state stays as it was.
    """
    if torch.jit.is_tracing():
        return spelled_out_gru(x, h0, advance, weights)
    if x.device.type != "cpu" or x.dtype != torch.float32:
        return plain_gru(x, h0, advance, weights)
    if torch.is_grad_enabled() and any(t.requires_grad for t in (x, h0, *weights)):
        return _CompiledGRU.apply(x, h0, advance, *weights)
    if x.shape[1] == 1:
        return _run_step(x, h0, advance, weights)
    return _run_forward(x, h0, advance, weights, taped=False)[0]


def plain_gru(x: Tensor, h0: Tensor, advance: Tensor, weights: GRUWeights) -> Tensor:
    """The kernel's twin, on torch's own recurrence (cuDNN's on a GPU).

    That can't skip rows, so the advancing rows are moved to the front, and looked up afterwards.
    """
    order = torch.argsort(~advance, dim=1, stable=True)
    moved = x.gather(1, order[..., None].expand_as(x))
    n_sets = len(weights.weight_ih)
    states = [
        _torch_gru(inputs, start, [weight[g] for weight in weights])
        for g, (inputs, start) in enumerate(
            zip(moved.chunk(n_sets, 2), h0.chunk(n_sets, 1), strict=True)
        )
    ]
    history = torch.cat([h0[:, None], torch.cat(states, 2)], 1)
    return history.gather(1, advance.cumsum(1)[..., None].expand(-1, -1, -1, h0.shape[-1]))


def spelled_out_gru(x: Tensor, h0: Tensor, advance: Tensor, weights: GRUWeights) -> Tensor:
    """The equations as they stand, for exported models: game engines have no GRU operator."""

    def gates(inputs: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        size = int(bias.shape[-1]) // 3
        all_three = (inputs.transpose(0, 1) @ weight.transpose(1, 2)).transpose(0, 1) + bias
        return [all_three[:, :, start : start + size] for start in (0, size, 2 * size)]

    h, states = h0, []
    for t in range(int(x.shape[1])):
        x_r, x_z, x_n = gates(x[:, t], weights.weight_ih, weights.bias_ih)
        h_r, h_z, h_n = gates(h, weights.weight_hh, weights.bias_hh)
        r, z = torch.sigmoid(x_r + h_r), torch.sigmoid(x_z + h_z)
        h = torch.where(advance[:, t, :, None], (1 - z) * torch.tanh(x_n + r * h_n) + z * h, h)
        states.append(h)
    return torch.stack(states, 1)


def _torch_gru(x: Tensor, h0: Tensor, weights: list[Tensor]) -> Tensor:
    by_time = x.transpose(0, 1).flatten(1, 2).contiguous()
    start = h0.flatten(0, 1)[None].contiguous()
    with warnings.catch_warnings():  # cuDNN copies the weights into one block, which is cheap here
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        states, _ = torch.gru(
            by_time, start, weights, True, 1, 0.0, torch.is_grad_enabled(), False, False
        )
    return states.unflatten(1, h0.shape[:2]).transpose(0, 1)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _shares(advance: Tensor) -> list[slice]:
    """The episodes, halved for two cores. One core takes the same halves, so that sums agree."""
    half = len(advance) // 2
    splits = half and advance.numel() >= ROWS_WORTH_SPLITTING
    return [slice(half), slice(half, None)] if splits else [slice(None)]


def _on_each(job: Callable[[int], T], count: int) -> Sequence[T]:
    return both(lambda: job(0), lambda: job(1)) if count == 2 else [job(0)]


def _run_step(x: Tensor, h0: Tensor, advance: Tensor, weights: GRUWeights) -> Tensor:
    lanes = step_kernels.to_lanes(_array(x[:, 0]), len(weights.weight_ih), 0)
    lanes = step_kernels.gru(lanes, *map(_array, (h0, advance[:, 0], *weights)))
    return torch.from_numpy(step_kernels.from_lanes(lanes, *h0.shape[:2]))


def _run_forward(
    x: Tensor, h0: Tensor, advance: Tensor, weights: GRUWeights, taped: bool
) -> tuple[Tensor, Sequence[Tensor]]:
    """The states, and what the backward pass needs of each share."""
    size, shares = h0.shape[-1], _shares(advance)
    out = x.new_empty(*x.shape[:3], size)
    w_ih, w_hh, b_ih, b_hh = weights
    rows = [_array(t) for t in (x, h0, advance, out)]
    arrays = [_array(w) for w in (w_ih.mT.contiguous(), w_hh.mT.contiguous(), b_ih, b_hh)]

    def run(i: int) -> Tensor:
        inputs, start, moves, states = (array[shares[i]] for array in rows)
        tape = x.new_empty(int(moves.sum()) * taped, 4 * size)
        gru_kernel.forward(inputs, start, moves, states, tape.numpy(), *arrays)
        return tape

    return out, _on_each(run, len(shares))


class _CompiledGRU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, h0: Tensor, advance: Tensor, *weights: Tensor) -> Tensor:
        out, tapes = _run_forward(x, h0, advance, GRUWeights(*weights), taped=True)
        ctx.save_for_backward(x, h0, advance, out, *weights, *tapes)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, h0, advance, out, *rest = ctx.saved_tensors
        weights, tapes, shares = rest[:4], rest[4:], _shares(advance)
        d_x, d_h0 = x.new_zeros(x.shape), h0.new_zeros(h0.shape)
        rows = [_array(t) for t in (d_out, x, h0, advance, out, d_x, d_h0)]

        def run(i: int) -> list[Tensor]:
            d_weights = [w.new_zeros(w.shape) for w in weights]
            others = map(_array, (tapes[i], *weights[:2], *d_weights))
            gru_kernel.backward(*(array[shares[i]] for array in rows), *others)
            return d_weights

        d_weights, *more = _on_each(run, len(shares))
        for other in more:
            torch._foreach_add_(d_weights, other)
        return d_x, d_h0, None, *d_weights
