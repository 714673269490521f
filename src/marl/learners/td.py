"""The temporal-difference loss."""

from typing import NamedTuple

import torch
from torch import Tensor

from marl.core.batch import EpisodeBatch


class TDLoss(NamedTuple):
    loss: Tensor
    priorities: Tensor  # [B]: each sample's mean absolute error
    metrics: dict[str, Tensor]


def td_loss(
    values: Tensor, targets: Tensor, mask: Tensor, batch: EpisodeBatch, emphasis: Tensor | float = 1
) -> TDLoss:
    """``Σ w (values - targets)² / Σ 1`` over ``mask``, all ``[B, T - 1, K]``.

    w is ``emphasis`` times the batch's importance weight.
    """
    mask = mask.expand_as(values)
    errors = torch.where(mask, values - targets.detach(), 0)
    counts = mask.sum((1, 2))
    count = counts.sum().clamp(min=1)
    if batch.weights is not None:
        emphasis = emphasis * batch.weights[:, None, None]
    loss = (emphasis * errors.square()).sum() / count
    with torch.no_grad():
        absolute = errors.abs().sum((1, 2))
        metrics = {
            "td_error_abs": absolute.sum() / count,
            "q_taken_mean": torch.where(mask, values, 0).sum() / count,
            "target_mean": torch.where(mask, targets, 0).sum() / count,
        }
    return TDLoss(loss, absolute / counts.clamp(min=1), metrics)
