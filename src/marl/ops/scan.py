"""A linear recurrence backwards in time, without a loop over the steps."""

import torch
from torch import Tensor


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
