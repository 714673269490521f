"""Adam's and RMSprop's steps, as ``torch.optim`` takes them and tests check.

Its classes import torch's compiler, which is a third of a run's start-up, and their bookkeeping
costs more than the step itself on networks this small.
"""

from typing import Any

import torch
from torch import Tensor

Moments = dict[str, Tensor]
"""One parameter's running averages and ``step``, under ``torch.optim``'s names."""


def adam(
    weights: list[Tensor], grads: list[Tensor], moments: list[Moments], lr: float, decay: float
) -> None:
    """``w -= lr m̂ / (√v̂ + 1e-8)``, for bias-corrected averages of g and g² at 0.9 and 0.999."""
    steps, means, squares = _columns(weights, moments, "exp_avg", "exp_avg_sq")
    rates: Any = {"lr": lr, "beta1": 0.9, "beta2": 0.999, "weight_decay": decay, "eps": 1e-8}
    torch._fused_adam_(
        weights, grads, means, squares, [], steps, amsgrad=False, maximize=False, **rates
    )


def rmsprop(
    weights: list[Tensor],
    grads: list[Tensor],
    moments: list[Moments],
    lr: float,
    decay: float,
    alpha: float,
    eps: float,
) -> None:
    """``w -= lr g / (√v + eps)``, where ``v' = α v + (1 - α) g²``."""
    _, squares = _columns(weights, moments, "square_avg")
    if decay:
        torch._foreach_add_(grads, weights, alpha=decay)
    torch._foreach_mul_(squares, alpha)
    torch._foreach_addcmul_(squares, grads, grads, 1 - alpha)
    roots = torch._foreach_sqrt(squares)
    torch._foreach_add_(roots, eps)
    torch._foreach_addcdiv_(weights, grads, roots, -lr)


def _columns(weights: list[Tensor], moments: list[Moments], *names: str) -> list[list[Tensor]]:
    """Counts a step. Returns every weight's count, then its average of each name."""
    for weight, own in zip(weights, moments, strict=True):
        if not own:
            own["step"] = torch.zeros((), device=weight.device)
            own.update({name: torch.zeros_like(weight) for name in names})
    columns = [[own[name] for own in moments] for name in ("step", *names)]
    torch._foreach_add_(columns[0], 1)
    return columns
