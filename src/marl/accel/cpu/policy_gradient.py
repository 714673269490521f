"""``ActorCriticLearner.policy_loss`` of discrete branches, and its gradient for the logits."""

from typing import Any

import numpy as np

from marl.accel.cpu.arrays import empty, zeros
from marl.accel.cpu.passes import require_shape
from marl.core.compiled import compiled

MAX_LOG_RATIO = 20.0


def policy_gradient(
    bounds: np.ndarray,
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
    """The loss, entropy, KL and clipped share as sums over ``count``, and the gradient."""
    require_shape("the policy's logits", logits, available.shape)
    fields = available, actions, log_probs, advantages, mask
    sums, gradient = _kernel(logits, *fields, count, bounds, clip, c)
    return (sums / count).astype(np.float32), gradient


@compiled()
def _kernel(*given: Any) -> tuple[np.ndarray, np.ndarray]:
    """With p a branch's softmax: ∂ log π(u) = onehot(u) - p, and ∂H = -p (log p + H)."""
    logits, available, actions, old_log_probs, advantages, mask, count, bounds, clip, c = given
    sums, gradient = zeros((4,), np.float64), zeros(logits.shape, np.float32)
    log_p, p = empty((bounds[-1],), np.float64), empty((bounds[-1],), np.float64)
    entropies = empty((len(bounds) - 1,), np.float64)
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
    return sums, gradient
