"""Attention among a team's members.

Teams are small, so broadcasting beats a batch of tiny matrix products.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

ABSENT = -1e9  # a score


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, present: Tensor, heads: int = 1
) -> Tensor:
    """``softmax(q·k / √d) v`` over the members that are ``present`` ``[..., A]``.

    The rest are ``[..., A, size]``. With nobody present the result is finite and means nothing.
    """
    return _mix(_scores(queries, keys, present, heads).softmax(-2), values)


def attend_with_each_swapped(
    usual: Sequence[Tensor], swapped: Sequence[Tensor], present: Tensor, heads: int = 1
) -> Tensor:
    """``[..., A, A, size]``: row j is ``attend``, with member j taken from ``swapped``.

    Each of the two holds queries, keys and values. Attending A times would be cubic in A. Here
    each query i attends once, and then has one term of its softmax exchanged:

        out_ji = (Σ_k e_ik v_k - e_ij v_j + e'_ij v'_j) / (Σ_k e_ik - e_ij + e'_ij)
    """
    (q, k, v), (q_new, k_new, v_new) = usual, swapped
    members = torch.arange(q.shape[-2], device=q.device)
    scores, incoming = _scores(q, k, present, heads), _scores(q, k_new, present, heads)

    # Taking the largest term out of a sum would leave only rounding error, so it is kept apart.
    is_top = scores.argmax(-2, keepdim=True) == members[:, None]
    top, lesser = (scores * is_top).sum(-2, keepdim=True), scores.masked_fill(is_top, 2 * ABSENT)
    second = lesser.detach().amax(-2, keepdim=True)
    terms = (lesser - second).exp()
    # The three parts' shares. The rest's is of terms that add up to 1 or more before j leaves.
    logits = torch.where(is_top, 2 * ABSENT, top), second.expand_as(scores), incoming
    of_top, of_rest, of_new = torch.stack(logits).softmax(0)
    total = of_top + of_rest * (terms.sum(-2, keepdim=True) - terms) + of_new
    others = (
        _weigh(of_top / total, _mix(is_top, v).unsqueeze(-2))
        + _weigh(of_rest / total, _mix(terms, v).unsqueeze(-2))
        + _weigh(-of_rest * terms / total, v.unsqueeze(-3))
        + _weigh(of_new / total, v_new.unsqueeze(-3))
    )

    # Member j's own query is swapped too.
    is_self = (members[:, None] == members)[..., None]
    with_self = _dot(q_new, k_new, heads).masked_fill(~present[..., None], ABSENT).unsqueeze(-2)
    weights = torch.where(is_self, with_self, _scores(q_new, k, present, heads)).softmax(-2)
    own = _mix(weights, v) + _weigh((weights * is_self).sum(-2), v_new - v)
    return torch.where(is_self, own.unsqueeze(-2), others.transpose(-2, -3))


def _dot(queries: Tensor, keys: Tensor, heads: int) -> Tensor:
    """``q·k / √d``: ``[..., size]`` twice to ``[..., heads]``."""
    q, k = (x.unflatten(-1, (heads, -1)) for x in (queries, keys))
    return (q * k).sum(-1) * q.shape[-1] ** -0.5


def _scores(queries: Tensor, keys: Tensor, present: Tensor, heads: int) -> Tensor:
    """``[..., A, A, heads]``, by query and key."""
    scores = _dot(queries.unsqueeze(-2), keys.unsqueeze(-3), heads)
    return torch.where(present[..., None, :, None], scores, ABSENT)


def _weigh(weights: Tensor, values: Tensor) -> Tensor:
    """``[..., heads]`` times ``[..., size]``."""
    return (weights[..., None] * values.unflatten(-1, (weights.shape[-1], -1))).flatten(-2)


def _mix(weights: Tensor, values: Tensor) -> Tensor:
    """``[..., A, A, heads]`` and ``[..., A, size]`` to ``[..., A, size]``."""
    return _weigh(weights, values.unsqueeze(-3)).sum(-2)
