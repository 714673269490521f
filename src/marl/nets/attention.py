"""Attention among a team's members."""

import torch
from torch import Tensor


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, present: Tensor, heads: int = 1
) -> Tensor:
    """``softmax(q·k / √d) v`` over the members that are ``present`` ``[..., A]``.

    The rest are ``[..., A, size]``. With nobody present the result is finite and means nothing.
    Teams are small, so broadcasting beats a batch of tiny matrix products.
    """
    q, k, v = (x.unflatten(-1, (heads, -1)) for x in (queries, keys, values))
    scores = (q.unsqueeze(-3) * k.unsqueeze(-4)).sum(-1) * q.shape[-1] ** -0.5  # [..., A, A, heads]
    weights = torch.where(present[..., None, :, None], scores, -1e9).softmax(-2)
    return (weights[..., None] * v.unsqueeze(-4)).sum(-3).flatten(-2)
