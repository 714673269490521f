"""Running means and variances, kept in the ``state_dict``."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from marl.core.episode import Episode
from marl.core.readings import join

MIN_VARIANCE = 1e-8


class Observer(nn.Module, ABC):
    """A module that learns statistics from each episode once.

    Counting at each update would weigh data by how often it is replayed. A target network shares
    these modules with its source.
    """

    @abstractmethod
    def observe(self, episodes: Sequence[Episode]) -> None: ...


def steps_of(episodes: Sequence[Episode], field: str) -> np.ndarray:
    """``[steps, ...]``. An episode's last row is no step, and may be the next fragment's first."""
    return join([episode.rows[field][:-1] for episode in episodes])


class RunningMoments(nn.Module):
    """The mean and variance of all ``[..., size]`` values seen; 0 and 1 before any."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        # A sliver of a prior keeps the variance above zero while every value has been the same.
        self.register_buffer("count", torch.full((size,), 1e-4, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(size, dtype=torch.float64))

    @torch.no_grad()
    def update(self, values: Tensor, mask: Tensor | None = None) -> None:
        """Merge in the values where ``mask``, by the parallel formula of Chan et al."""
        mask = torch.ones_like(values, dtype=torch.bool) if mask is None else mask.expand_as(values)
        values = values.reshape(-1, len(self.mean)).to(self.mean)
        mask = mask.reshape(values.shape).to(values.device)
        offsets = torch.where(mask, values - self.mean, 0)
        total = self.count + mask.sum(0)
        shift = offsets.sum(0) / total
        squares = self.variance * self.count + offsets.square().sum(0)
        self.variance.copy_(squares / total - shift.square())
        self.mean += shift
        self.count.copy_(total)

    def standardise(self, values: Tensor) -> Tensor:
        return (values - self.mean.to(values.dtype)) / self._deviation().to(values.dtype)

    def restore(self, values: Tensor) -> Tensor:
        """The inverse of ``standardise``."""
        return values * self._deviation().to(values.dtype) + self.mean.to(values.dtype)

    def _deviation(self) -> Tensor:
        return self.variance.clamp(min=MIN_VARIANCE).sqrt()
