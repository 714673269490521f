"""A policy's distribution over branched, continuous and mixed actions."""

import math
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import one_hot, softplus

from marl.ops.masked import masked_logits, pick

_LOG_SQRT_TAU = 0.5 * math.log(2 * math.pi)


class ActionDistribution:
    """Independent parts: a categorical for each branch, and ``tanh(x)`` with x ~ N(mean, std²).

    ``logits`` and ``available`` are ``[..., choices]``; ``mean`` and ``log_std`` ``[..., size]``.
    Densities and entropies are those of x, before the tanh, unless they say otherwise.
    """

    def __init__(
        self,
        logits: Tensor,
        available: Tensor,
        branches: tuple[int, ...],
        mean: Tensor,
        log_std: Tensor,
    ) -> None:
        by_branch = masked_logits(logits, available).split(list(branches), -1) if branches else ()
        self.log_probs = [branch.log_softmax(-1) for branch in by_branch]
        self.mean, self.log_std = mean, log_std.expand_as(mean)

    def log_prob(self, discrete: Tensor, unsquashed: Tensor) -> Tensor:
        """``[..., branches]`` and ``[..., size]`` to ``[...]``."""
        terms = [pick(log_p, discrete[..., i]) for i, log_p in enumerate(self.log_probs)]
        if self.mean.shape[-1]:
            deviations = (unsquashed - self.mean) * (-self.log_std).exp()
            terms.append(normal_log_prob(deviations, self.log_std))
        return sum(terms[1:], terms[0])

    def entropy(self) -> Tensor:
        if not self.mean.shape[-1]:
            return cast(Tensor, self._discrete_entropy())
        return self._discrete_entropy() + (self.log_std + 0.5 + _LOG_SQRT_TAU).sum(-1)

    def relaxed_sample(self, noisy: bool = True) -> tuple[Tensor, Tensor]:
        """An action that gradients pass through, and an estimate of the entropy after the tanh.

        The action ``[..., choices + size]`` is one-hot branches, by straight-through
        Gumbel-softmax, and then ``tanh(x)``. Without ``noisy``, x is the mean.
        """
        noise = torch.randn_like(self.mean) * noisy
        x = self.mean + self.log_std.exp() * noise
        log_slope = 2 * (math.log(2) - x - softplus(-2 * x))  # log(1 - tanh² x), stably
        entropy = (
            self._discrete_entropy() - normal_log_prob(noise, self.log_std) + log_slope.sum(-1)
        )
        return torch.cat([*map(_gumbel_softmax, self.log_probs), x.tanh()], -1), entropy

    def greedy(self) -> Tensor:
        """``[..., choices + size]``: the likeliest choices, one-hot, and ``tanh(mean)``."""
        best = [one_hot(p.argmax(-1), p.shape[-1]).to(p.dtype) for p in self.log_probs]
        return torch.cat([*best, self.mean.tanh()], -1)

    def _discrete_entropy(self) -> Tensor | int:
        return sum(-(log_p.exp() * log_p).sum(-1) for log_p in self.log_probs)


def normal_log_prob(deviations: Tensor, log_std: Tensor) -> Tensor:
    """``[..., size]`` to ``[...]``, where ``deviations`` is ``(x - mean) / std``."""
    return -(0.5 * deviations**2 + log_std + _LOG_SQRT_TAU).sum(-1)


def _gumbel_softmax(log_probs: Tensor) -> Tensor:
    gumbel = -(-torch.rand_like(log_probs).clamp(min=1e-20).log()).log()
    soft = (log_probs + gumbel).softmax(-1)
    hard = torch.zeros_like(soft).scatter_(-1, soft.argmax(-1, keepdim=True), 1.0)
    return hard + soft - soft.detach()
