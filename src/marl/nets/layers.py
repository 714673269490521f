"""Layers whose weights a team shares (``copies=1``) or holds apart (``copies=A``).

The agents are the second to last axis. Shared layers keep torch's own names and shapes.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from marl.ops.gru import GRUWeights, gru


def _uniform(copies: int, shape: tuple[int, ...], fan_in: int) -> nn.Parameter:
    bound = max(fan_in, 1) ** -0.5
    return nn.Parameter(torch.empty((copies,) * (copies > 1) + shape).uniform_(-bound, bound))


class Linear(nn.Module):
    """``[..., A, n_inputs]`` to ``[..., A, n_outputs]``; shared, it takes any leading axes."""

    def __init__(self, n_inputs: int, n_outputs: int, copies: int = 1) -> None:
        super().__init__()
        self.copies = copies
        self.weight = _uniform(copies, (n_outputs, n_inputs), n_inputs)
        self.bias = _uniform(copies, (n_outputs,), n_inputs)

    def forward(self, x: Tensor) -> Tensor:
        if self.copies == 1:
            return nn.functional.linear(x, self.weight, self.bias)
        by_agent = x.reshape(-1, *x.shape[-2:]).transpose(0, 1)
        out = torch.baddbmm(self.bias[:, None], by_agent, self.weight.mT)
        return out.transpose(0, 1).reshape(*x.shape[:-1], -1)


class GRU(nn.Module):
    """A GRU cell's weights, applied to whole sequences. See ``marl.ops.gru.gru``."""

    def __init__(self, n_inputs: int, size: int, copies: int = 1) -> None:
        super().__init__()
        self.copies = copies
        self.weight_ih = _uniform(copies, (3 * size, n_inputs), size)
        self.weight_hh = _uniform(copies, (3 * size, size), size)
        self.bias_ih = _uniform(copies, (3 * size,), size)
        self.bias_hh = _uniform(copies, (3 * size,), size)

    def forward(self, x: Tensor, h0: Tensor, advance: Tensor) -> Tensor:
        weights = (self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        return gru(
            x, h0, advance, GRUWeights(*(w if self.copies > 1 else w[None] for w in weights))
        )


def mlp(sizes: Sequence[int], copies: int = 1) -> nn.Sequential:
    """Linear layers through ``sizes``, with a ReLU between each two."""
    layers: list[nn.Module] = []
    for n_inputs, n_outputs in pairwise(sizes):
        layers += [Linear(n_inputs, n_outputs, copies), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def linear_layers(*nets: nn.Module) -> list[Linear] | None:
    """The layers of ``nets``, if each is a ``Linear`` or an ``mlp`` that a kernel can stand in for.

    None if one computes anything else, or has a hook, which a kernel would not call.
    """
    layers = []
    for net in nets:
        modules: list[Any] = list(net) if type(net) is nn.Sequential else [net]
        usual = [Linear, nn.ReLU] * (len(modules) // 2) + [Linear]
        if [type(m) for m in modules] != usual or any(map(is_hooked, (net, *modules))):
            return None
        layers += modules[::2]
    return layers


def is_hooked(module: nn.Module) -> bool:
    """Or has had its ``forward`` replaced."""
    own = vars(module)
    forward = own["_forward_hooks"] or own["_forward_pre_hooks"] or "forward" in own
    return bool(forward or own["_backward_hooks"] or own["_backward_pre_hooks"])


def weights_of(layers: Sequence[nn.Module]) -> list[Any]:
    return [weight for layer in layers for weight in layer._parameters.values()]
