"""A GRU over a team's sequences: a compiled kernel on the CPU, and plain PyTorch elsewhere."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from marl.ops import gru_kernel, step_kernels
from marl.ops.passes import Gradients, Pass, array, kernels_serve, require_shape, run_pass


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
    if not kernels_serve(x):
        return plain_gru(x, h0, advance, weights)
    if x.shape[1] == 1 and not torch.is_grad_enabled():
        return _run_step(x, h0, advance, weights)
    return run_pass(GRUPass, (x, h0, advance), weights)[0]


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


def _require_shapes(x: Any, h0: Any, advance: Any, w_hh: Any) -> None:
    require_shape("a GRU's state", h0, (len(x), x.shape[2], w_hh.shape[2]))
    require_shape("a GRU's mask", advance, x.shape[:3])
    if len(w_hh) not in (1, x.shape[2]):
        raise ValueError(f"A GRU has weights for {len(w_hh)} agents, not {x.shape[2]}.")


def _run_step(x: Tensor, h0: Tensor, advance: Tensor, weights: GRUWeights) -> Tensor:
    _require_shapes(x, h0, advance, weights.weight_hh)
    lanes = step_kernels.to_lanes(array(x[:, 0]), len(weights.weight_ih), 0)
    lanes = step_kernels.gru(lanes, *map(array, (h0, advance[:, 0], *weights)))
    return torch.from_numpy(step_kernels.from_lanes(lanes, *h0.shape[:2]))


class GRUPass(Pass):
    """Of ``x``, ``h0`` and ``advance``, with ``GRUWeights``."""

    def forward(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        x, h0, advance = inputs
        _require_shapes(x, h0, advance, self.weights[1])
        self.shapes, size = (x.shape, h0.shape), h0.shape[-1]
        w_ih, w_hh, *biases = (w.reshape(len(w), 3, size, -1) for w in self.weights)
        rows, order = x.reshape(-1, x.shape[-1]), gru_kernel.order_of(advance, len(w_ih))
        start, keep = h0.reshape(-1, size), self.wanted is not None
        biases = [bias.reshape(-1, 3, 1, size) for bias in biases]
        out, states, tape = gru_kernel.forward(rows, start, order, keep, w_ih, w_hh, *biases)
        self.kept = rows, order, states, tape, w_ih, w_hh
        return [out.reshape(*x.shape[:3], size)]

    def backward(self, *d_outputs: np.ndarray) -> tuple[Gradients, list[np.ndarray]]:
        (d_out,), (x_shape, h_shape) = d_outputs, self.shapes
        d_x, d_h0, *d_matrices, sums = gru_kernel.backward(
            d_out.reshape(-1, h_shape[-1]), *self.kept
        )
        by_gate = *d_matrices, sums[:, :3].copy(), sums.take(gru_kernel.RECURRENT, 1)
        d_weights = [d.reshape(w.shape) for d, w in zip(by_gate, self.weights, strict=True)]
        return (d_x.reshape(x_shape), d_h0.reshape(h_shape), None), d_weights
