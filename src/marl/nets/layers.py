"""Layers whose weights a team shares (``copies=1``) or holds apart (``copies=A``).

The agents are the second to last axis. Shared layers keep torch's own names and shapes.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def _uniform(copies: int, shape: tuple[int, ...], fan_in: int) -> nn.Parameter:
    bound = max(fan_in, 1) ** -0.5
    return nn.Parameter(torch.empty((copies,) * (copies > 1) + shape).uniform_(-bound, bound))


def _affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if weight.dim() == 2:
        return nn.functional.linear(x, weight, bias)
    by_agent = x.reshape(-1, *x.shape[-2:]).transpose(0, 1)
    out = torch.baddbmm(bias[:, None], by_agent, weight.transpose(1, 2))
    return out.transpose(0, 1).reshape(*x.shape[:-1], -1)


class Linear(nn.Module):
    """``[..., A, n_inputs]`` to ``[..., A, n_outputs]``; shared, it takes any leading axes."""

    def __init__(self, n_inputs: int, n_outputs: int, copies: int = 1) -> None:
        super().__init__()
        self.copies = copies
        self.weight = _uniform(copies, (n_outputs, n_inputs), n_inputs)
        self.bias = _uniform(copies, (n_outputs,), n_inputs)

    def forward(self, x: Tensor) -> Tensor:
        return _affine(x, self.weight, self.bias)


class GRU(nn.Module):
    """A GRU cell, applied to whole sequences:

    r = σ(W_ir x + b_ir + W_hr h + b_hr)        z = σ(W_iz x + b_iz + W_hz h + b_hz)
    n = tanh(W_in x + b_in + r (W_hn h + b_hn))      h' = (1 - z) n + z h
    """

    def __init__(self, n_inputs: int, size: int, copies: int = 1) -> None:
        super().__init__()
        self.copies = copies
        self.weight_ih = _uniform(copies, (3 * size, n_inputs), size)
        self.weight_hh = _uniform(copies, (3 * size, size), size)
        self.bias_ih = _uniform(copies, (3 * size,), size)
        self.bias_hh = _uniform(copies, (3 * size,), size)

    def forward(self, x: Tensor, h0: Tensor, advance: Tensor) -> Tensor:
        """The state after each row: ``[B, T, A, F]`` and ``[B, A, H]`` to ``[B, T, A, H]``.

        Where ``advance`` ``[B, T, A]`` is False the state stays as it was.
        """
        h, states = h0, []
        for t, row in enumerate(x.unbind(1)):
            x_r, x_z, x_n = self._gates(row, self.weight_ih, self.bias_ih)
            h_r, h_z, h_n = self._gates(h, self.weight_hh, self.bias_hh)
            r, z = torch.sigmoid(x_r + h_r), torch.sigmoid(x_z + h_z)
            h = torch.where(advance[:, t, :, None], (1 - z) * torch.tanh(x_n + r * h_n) + z * h, h)
            states.append(h)
        return torch.stack(states, 1)

    def _gates(self, x: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        size, all_three = int(bias.shape[-1]) // 3, _affine(x, weight, bias)
        return [all_three[:, :, start : start + size] for start in (0, size, 2 * size)]


def mlp(sizes: Sequence[int], copies: int = 1) -> nn.Sequential:
    """Linear layers through ``sizes``, with a ReLU between each two."""
    layers: list[nn.Module] = []
    for n_inputs, n_outputs in pairwise(sizes):
        layers += [Linear(n_inputs, n_outputs, copies), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


@torch.no_grad()
def initialise_orthogonally(network: nn.Module, output_gain: float) -> None:
    """Zero biases, and orthogonal weights: with a gain of √2 before a ReLU, and 1 in a GRU."""
    *hidden, last = (m for m in network.modules() if isinstance(m, Linear | GRU))
    gains = [1 if isinstance(layer, GRU) else 2**0.5 for layer in hidden] + [output_gain]
    for layer, gain in zip([*hidden, last], gains, strict=True):
        for name, parameter in layer.named_parameters():
            for own in parameter if layer.copies > 1 else [parameter]:
                nn.init.orthogonal_(own, gain) if "weight" in name else own.zero_()
