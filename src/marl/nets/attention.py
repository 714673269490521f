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


def attention(queries: Tensor, keys: Tensor, values: Tensor, present: Tensor) -> Tensor:
    """``softmax(q·k / √d) v``."""
    return _mix(_scores(queries, keys, present).softmax(1), values)


def attention_with_each_swapped(
    usual: Sequence[Tensor], swapped: Sequence[Tensor], present: Tensor
) -> Tensor:
    """``[A, A, heads, d, N]``: i's result at ``[i, j]``, if member j is taken from ``swapped``.

    Each of the two holds queries, keys and values. Attending A times would be cubic in A. Here
    each query attends once, and then has one term of its softmax exchanged:

        out_ij = (Σ_k e_ik v_k - e_ij v_j + e'_ij v'_j) / (Σ_k e_ik - e_ij + e'_ij)
    """
    (q, k, v), (q_new, k_new, v_new) = usual, swapped
    members = torch.arange(len(q), device=q.device).view(-1, 1, 1, 1)
    scores, incoming = _scores(q, k, present), _scores(q, k_new, present)

    # Taking the largest term out of a sum would leave only rounding error, so it is kept apart.
    top, which = scores.max(1, keepdim=True)
    is_top = which == members
    lesser = scores.masked_fill(is_top, 2 * ABSENT)
    second = lesser.detach().amax(1, keepdim=True)
    terms = (lesser - second).exp()
    logits = torch.where(is_top, 2 * ABSENT, top), second.expand_as(scores), incoming
    of_top, of_rest, of_new = torch.stack(logits).softmax(0)
    total = of_top + of_rest * (terms.sum(1, keepdim=True) - terms) + of_new
    mixed = (
        of_top / total * _mix(is_top.to(v.dtype), v)[:, None]
        + of_rest / total * _mix(terms, v)[:, None]
        - of_rest * terms / total * v
        + of_new / total * v_new
    )

    # Member j's own query is swapped too.
    is_self = members[:, None] == members
    with_self = torch.where(present[:, None, None], _dot(q_new, k_new), ABSENT)
    weights = torch.where(is_self, with_self, _scores(q_new, k, present)).softmax(1)
    own = _mix(weights, v) + (weights * is_self).sum(1) * (v_new - v)
    return mixed.index_put((members.view(-1),) * 2, own)


def _dot(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries * keys).sum(-2, keepdim=True) * queries.shape[-2] ** -0.5


def _scores(queries: Tensor, keys: Tensor, present: Tensor) -> Tensor:
    """``[A, A, heads, 1, N]``, by query and key."""
    return torch.where(present[:, None, None], _dot(queries[:, None], keys), ABSENT)


def _mix(weights: Tensor, values: Tensor) -> Tensor:
    return (weights * values).sum(1)
