"""PPO's loss, which with ε = ∞ is the policy gradient's. All means are over ``mask``.

ρ = π(u) / π_old(u)          loss = -mean(min(ρ A, clip(ρ, 1 ± ε) A) + c H(π))
"""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from marl.core.compiled import compiled
from marl.ops.distributions import ActionDistribution
from marl.ops.masked import masked_mean
from marl.ops.passes import array, refuse_second_derivative, require_shape

MAX_LOG_RATIO = 20.0


class Played(NamedTuple):
    """``[B, T, A, ...]``, but for the last two, which are ``[B, T - 1, A]``."""

    available: Tensor
    actions: Tensor
    unsquashed: Tensor
    log_probs: Tensor
    advantages: Tensor
    mask: Tensor


class PolicyLoss(NamedTuple):
    loss: Tensor
    entropy: Tensor
    kl: Tensor  # estimated as ρ - 1 - log ρ
    clip_fraction: Tensor


def policy_loss(policy: ActionDistribution, played: Played, clip: float, c: float) -> PolicyLoss:
    mask, advantages = played.mask, played.advantages
    log_ratios = policy.log_prob(played.actions, played.unsquashed) - played.log_probs
    log_ratios = torch.where(mask, log_ratios[:, :-1], 0).clamp(max=MAX_LOG_RATIO)
    ratios = log_ratios.exp()
    clipped = ratios.clamp(1 - clip, 1 + clip)
    gain = masked_mean(torch.minimum(ratios * advantages, clipped * advantages), mask)
    entropy = masked_mean(policy.entropy()[:, :-1], mask)
    kl = masked_mean((ratios - 1 - log_ratios).detach(), mask)
    clip_fraction = masked_mean((clipped != ratios).float(), mask)
    return PolicyLoss(-gain - c * entropy, entropy, kl, clip_fraction)


def compiled_policy_loss(
    logits: Tensor, branches: tuple[int, ...], played: Played, clip: float, c: float
) -> PolicyLoss:
    """The same for discrete branches on the CPU, as one step of autograd in place of thirty."""
    rows = map(array, (logits, *played[:2], *played[3:]))
    means, gradient = policy_gradient(branches, clip, c, max(int(played.mask.sum()), 1), *rows)
    loss, *metrics = torch.from_numpy(means).unbind()
    return PolicyLoss(_WithGradient.apply(logits, loss, torch.from_numpy(gradient)), *metrics)


def policy_gradient(
    branches: tuple[int, ...],
    clip: float,
    c: float,
    count: int,
    logits: np.ndarray,
    available: np.ndarray,
    actions: np.ndarray,
    log_probs: np.ndarray,
    advantages: np.ndarray,
    mask: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """``PolicyLoss`` as an array of sums over ``count``, and the logits' gradient."""
    require_shape("the policy's logits", logits, available.shape)
    require_shape("the advantages", advantages, mask.shape)
    played = available, actions, log_probs, advantages, mask
    return _kernel(logits, *played, count, np.array([0, *accumulate(branches)]), clip, c)


class _WithGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, _: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        ctx.gradient = gradient
        return value.clone()

    @staticmethod
    def backward(ctx: Any, d_value: Tensor) -> tuple[Tensor, None, None]:
        refuse_second_derivative()
        return d_value * ctx.gradient, None, None


@compiled()
def _kernel(*given: Any) -> tuple[np.ndarray, np.ndarray]:
    """With p a branch's softmax: ∂ log π(u) = onehot(u) - p, and ∂H = -p (log p + H)."""
    logits, available, actions, old_log_probs, advantages, mask, count, bounds, clip, c = given
    sums, gradient = np.zeros(4), np.zeros_like(logits)
    log_p, p, entropies = np.empty(bounds[-1]), np.empty(bounds[-1]), np.empty(len(bounds) - 1)
    for b, t, a in np.ndindex(mask.shape):
        if not mask[b, t, a]:
            continue
        log_ratio, entropy = 0.0 - old_log_probs[b, t, a], 0.0
        for i in range(len(entropies)):
            choices, top, total = range(bounds[i], bounds[i + 1]), -np.inf, 0.0
            for u in choices:
                log_p[u] = logits[b, t, a, u] if available[b, t, a, u] else -1e9
                top = max(top, log_p[u])
            for u in choices:
                p[u] = np.exp(log_p[u] - top)
                total += p[u]
            log_total, entropies[i] = np.log(total), 0.0
            for u in choices:
                p[u], log_p[u] = p[u] / total, log_p[u] - top - log_total
                entropies[i] -= p[u] * log_p[u]
            log_ratio += log_p[bounds[i] + actions[b, t, a, i]]
            entropy += entropies[i]

        capped, advantage = log_ratio > MAX_LOG_RATIO, advantages[b, t, a]
        log_ratio = MAX_LOG_RATIO if capped else log_ratio
        ratio = np.exp(log_ratio)
        clipped = min(max(ratio, 1 - clip), 1 + clip)
        is_flat = clipped * advantage < ratio * advantage
        sums[0] -= (clipped if is_flat else ratio) * advantage + c * entropy
        sums[1] += entropy
        sums[2] += ratio - 1 - log_ratio
        sums[3] += clipped != ratio
        slope = 0.0 if is_flat or capped else ratio * advantage
        for i in range(len(entropies)):
            for u in range(bounds[i], bounds[i + 1]):
                if available[b, t, a, u]:
                    taken = u == bounds[i] + actions[b, t, a, i]
                    rise = slope * (taken - p[u]) - c * p[u] * (log_p[u] + entropies[i])
                    gradient[b, t, a, u] = -rise / count
    return (sums / count).astype(np.float32), gradient
