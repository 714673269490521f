"""Shaped and intrinsic rewards."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from marl.core.batch import EpisodeBatch
from marl.core.episode import Episode
from marl.core.errors import SettingError
from marl.core.specs import EnvSpec
from marl.nets.moments import Observer
from marl.ops.masked import masked_mean


class RewardBonus(Observer):
    """Built as ``cls(settings, spec)``. Learners add it to the reward; logged returns lack it."""

    not_saved: tuple[str, ...] = ("settings", "spec", "latest_mean")
    latest_mean: Tensor | float = 0.0  # for the log

    def __init__(self, settings: object, spec: EnvSpec) -> None:
        super().__init__()
        self.settings, self.spec = settings, spec

    @abstractmethod
    def forward(self, batch: EpisodeBatch) -> Tensor:
        """``[B, T - 1, 1]``, or ``[B, T - 1, A]`` with ``common_reward=False``. Change nothing."""

    def update(self, batch: EpisodeBatch) -> Mapping[str, Tensor | float]:
        """Train any networks of its own, after the learner's update. Returns numbers to log."""
        return {}

    def observe(self, episodes: Sequence[Episode]) -> None:
        """Sees each collected episode once: the place to count visits."""

    @torch.no_grad()
    def of(self, batch: EpisodeBatch) -> Tensor:
        bonus, rewards = self(batch), batch["reward"][:, :-1]
        if bonus.shape not in (rewards.shape, (*rewards.shape[:2], 1)):
            raise SettingError(
                "reward_bonus",
                f"it has shape {tuple(bonus.shape)}, but the rewards {tuple(rewards.shape)}. "
                "A bonus for each agent needs common_reward=False.",
            )
        bonus = torch.where(batch.real_steps, bonus.to(rewards.dtype), 0)
        self.latest_mean = masked_mean(bonus, batch.step_mask)
        return bonus
