"""Attention among a team's members.

Teams are small, so broadcasting beats a batch of tiny matrix products. It is quick only along a
long last axis, so here the N teams come last: queries, keys and values are ``[A, heads, d, N]``,
and ``present`` is ``[A, N]``. With nobody present a result is finite and means nothing.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

ABSENT = -1e9  # a score


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, present: Tensor, heads: int = 1
) -> Tensor:
    """``attention`` of ``[..., A, size]``, over the members that are ``present`` ``[..., A]``."""
    q, k, v = (
        x.flatten(0, -3).permute(1, 2, 0).unflatten(1, (heads, -1)) for x in (queries, keys, values)
    )
    mixed = attention(q, k, v, present.flatten(0, -2).T)
    return mixed.flatten(1, 2).permute(2, 0, 1).reshape(values.shape)


def attend_by_products(
    queries: Tensor, keys: Tensor, values: Tensor, present: Tensor, heads: int = 1
) -> Tensor:
    """``attend``, for an agent's entities. Those are too many for broadcasting to be quick."""
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(-2, -3) for x in (queries, keys, values))
    # By key and query, since torch's softmax is slow along a short last axis.
    scores = k @ q.transpose(-1, -2) * int(q.shape[-1]) ** -0.5
    weights = torch.where(present[..., None, :, None], scores, ABSENT).softmax(-2)
    return (weights.transpose(-1, -2) @ v).transpose(-2, -3).flatten(-2)


def attention(queries: Tensor, keys: Tensor, values: Tensor, present: Tensor) -> Tensor:
    """``softmax(q·k / √d) v``."""
    return _mix(_scores(queries, keys, present).softmax(1), values)


def attention_with_each_swapped(
    unswapped: Sequence[Tensor], swapped: Sequence[Tensor], present: Tensor
) -> Tensor:
    """``[A, A, heads, d, N]``: i's result at ``[i, j]``, if member j is taken from ``swapped``.

    Each of the two holds queries, keys and values. Attending A times would be cubic in A. But a
    softmax can be joined from its parts: the members before j, those after it, and the new j.
    """
    (q, k, v), (q_new, k_new, v_new) = unswapped, swapped
    scores, values = _scores(q, k, present).unbind(1), v.unbind()
    before = _running(scores, values)
    after = _running(scores[::-1], values[::-1])[::-1]
    totals, means = (
        [torch.stack([both[n] for both in side], 1) for side in (before, after)] for n in (0, 1)
    )
    shares = torch.stack([*totals, _scores(q, k_new, present)]).softmax(0)
    mixed = shares[0] * means[0] + shares[1] * means[1] + shares[2] * v_new

    # Member j's own query is swapped too.
    members = torch.arange(len(q), device=q.device)
    is_self = (members[:, None] == members)[..., None, None, None]
    with_self = torch.where(present[:, None, None], _dot(q_new, k_new), ABSENT)
    weights = torch.where(is_self, with_self, _scores(q_new, k, present)).softmax(1)
    own = _mix(weights * ~is_self, v) + weights[members, members] * v_new
    return mixed.index_put((members, members), own)


def _running(scores: Sequence[Tensor], values: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """For each member: ``log Σ exp(score)`` over those before it, and their weighted mean."""
    total = torch.full_like(scores[0], 2 * ABSENT)
    mean = values[0].new_zeros(len(total), *values[0].shape)
    found = [(total, mean)]
    for score, value in zip(scores[:-1], values, strict=False):
        total, mean = total.logaddexp(score), mean.lerp(value, (score - total).sigmoid())
        found.append((total, mean))
    return found


def _dot(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries * keys).sum(-2, keepdim=True) * queries.shape[-2] ** -0.5


def _scores(queries: Tensor, keys: Tensor, present: Tensor) -> Tensor:
    """``[A, A, heads, 1, N]``, by query and key."""
    return torch.where(present[:, None, None], _dot(queries[:, None], keys), ABSENT)


def _mix(weights: Tensor, values: Tensor) -> Tensor:
    return (weights * values).sum(1)
