"""Reductions that leave out padding and forbidden actions, and stay finite on empty masks."""

from collections.abc import Callable

import torch
from torch import Tensor


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of ``values`` where ``mask``, which broadcasts to them; 0 if it is empty."""
    mask = mask.expand_as(values)
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)


def masked_moments(values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and variance where ``mask``."""
    mean = masked_mean(values, mask)
    return mean, masked_mean((values - mean).square(), mask)


def masked_argmax(values: Tensor, allowed: Tensor) -> Tensor:
    """The best allowed index on the last axis; 0 where nothing is allowed."""
    return torch.where(allowed, values.detach(), -torch.inf).max(-1).indices


def masked_logits(logits: Tensor, allowed: Tensor) -> Tensor:
    """Logits whose softmax is 0 where not allowed, and uniform where nothing is."""
    return torch.where(allowed, logits, -1e9)


def pick(values: Tensor, index: Tensor) -> Tensor:
    """``values[..., index]``: ``[..., U]`` and ``[...]`` to ``[...]``."""
    return values.gather(-1, index[..., None]).squeeze(-1)


def on_real_rows(function: Callable[..., Tensor], real: Tensor, *inputs: Tensor) -> Tensor:
    """``function`` of ``[N, ...]``, on inputs ``[B, T, ...]``; 0 where not ``real`` ``[B, T]``.

    A CPU skips the padding, which can be half of the rows. A GPU would have to stop and count
    them, and a recorded graph needs fixed shapes, so there it must stay finite on padding.
    """
    rows = [x.flatten(0, real.dim() - 1) for x in inputs]
    if real.is_cpu and not torch.compiler.is_compiling():
        places = real.flatten().nonzero()[:, 0]
        found = function(*(x.index_select(0, places) for x in rows))
        whole = found.new_zeros(real.numel(), *found.shape[1:]).index_copy_(0, places, found)
    else:
        found = function(*rows)
        whole = torch.where(real.reshape(-1, *[1] * (found.dim() - 1)), found, 0)
    return whole.unflatten(0, real.shape)


def hold(values: Tensor, fresh: Tensor, initial: Tensor) -> Tensor:
    """Each agent's latest fresh value *before* each row, and ``initial`` until there is one.

    ``values`` ``[B, T, A, F]``, ``fresh`` ``[B, T, A]`` bool, ``initial`` ``[B, A, F]``.
    """
    rows = torch.arange(1, values.shape[1] + 1, device=values.device)
    latest = (fresh * rows[:, None]).cummax(1).values.roll(1, 1)
    latest[:, 0] = 0
    history = torch.cat([initial[:, None], values], 1)
    return history.gather(1, latest[..., None].expand_as(values))
