"""Multi-step returns. Time is axis 1, and step t leads from row t to row t + 1."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def backward_scan(terms: Tensor, factors: Tensor) -> Tensor:
    """Solve ``G_t = terms_t + factors_t G_{t+1}``, with G = 0 past the end. All ``[B, T, K]``.

    Each pass doubles the number of steps that are summed, so log2(T) passes do it.
    """
    totals, factors = (x.clone() for x in torch.broadcast_tensors(terms, factors))
    reach = 1
    while reach < totals.shape[1]:
        totals[:, :-reach] += factors[:, :-reach] * totals[:, reach:]
        factors[:, :-reach] = factors[:, :-reach] * factors[:, reach:]
        reach *= 2
    return totals


def has_next(real: Tensor) -> Tensor:
    """``[B, T, K]`` bool: the steps that another real step follows."""
    return pad(real[:, 1:], (0, 0, 0, 1))


def lambda_returns(
    rewards: Tensor, discounts: Tensor, next_values: Tensor, lambdas: Tensor | float, real: Tensor
) -> Tensor:
    """``G_t = r_t + γ_t ((1 - λ_t) V_{t+1} + λ_t G_{t+1})``. All ``[B, T, 1 or K]``.

    The last real step bootstraps fully, whatever λ is; ``discounts`` is 0 where it must not.
    Generalised advantage estimates are ``G - V``.
    """
    if not isinstance(lambdas, Tensor) and lambdas == 0:
        return rewards + discounts * next_values
    carried = lambdas * has_next(real)
    return backward_scan(rewards + discounts * (1 - carried) * next_values, discounts * carried)


def n_step_returns(
    rewards: Tensor, discounts: Tensor, next_values: Tensor, n: int, real: Tensor
) -> Tensor:
    """``G_t = r_t + γ r_{t+1} + ... + γ^n V_{t+n}``, cut short where the real steps end."""
    goes_on = has_next(real)
    returns = rewards + discounts * next_values
    for _ in range(min(n, rewards.shape[1]) - 1):
        later = pad(returns[:, 1:], (0, 0, 0, 1))
        returns = rewards + discounts * torch.where(goes_on, later, next_values)
    return returns
