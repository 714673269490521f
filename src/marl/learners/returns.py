"""From a batch's rewards and a network's values to what those values should be."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from marl.core.batch import EpisodeBatch
from marl.core.episode import Episode
from marl.core.rewards import RewardSettings
from marl.core.settings import group, setting
from marl.nets.moments import Observer, RunningMoments, steps_of
from marl.ops.returns import lambda_returns, n_step_returns


@dataclass(frozen=True)
class ReturnSettings:
    gamma: float = setting(0.99, "The discount per step.", at_least=0, at_most=1)
    bootstrap_on_truncation: bool = setting(
        True, "Count the value that follows a time limit; if False, treat it as the end."
    )
    standardise_rewards: bool = setting(
        False, "Standardise rewards by the mean and variance of those collected."
    )
    standardise_returns: bool = setting(
        False, "Have the networks predict returns standardised by their running moments."
    )
    rewards: RewardSettings = group(RewardSettings)


class Returns(Observer):
    """Values and returns are ``[B, T, K]``, where K is 1 for the team's or A for the agents'.

    The networks' scale is the standardised one; ``raw`` and ``scaled`` convert.
    """

    def __init__(self, settings: ReturnSettings, n_agents: int) -> None:
        super().__init__()
        self.settings = settings
        size = 1 if settings.rewards.common_reward else n_agents
        self.reward_moments = RunningMoments(size) if settings.standardise_rewards else None
        self.return_moments = RunningMoments(size) if settings.standardise_returns else None

    def observe(self, episodes: Sequence[Episode]) -> None:
        if self.reward_moments:
            self.reward_moments.update(torch.from_numpy(steps_of(episodes, "reward")))

    def rewards(self, batch: EpisodeBatch) -> Tensor:
        """``[B, T - 1, 1 or A]``."""
        rewards = batch["reward"][:, :-1]
        return self.reward_moments.standardise(rewards) if self.reward_moments else rewards

    def discounts(self, batch: EpisodeBatch) -> Tensor:
        """``[B, T - 1, 1]``: γ, or 0 where nothing follows."""
        over = batch["terminated"]
        if not self.settings.bootstrap_on_truncation:
            over = over | batch["truncated"]
        return self.settings.gamma * ~over[:, :-1]

    @torch.no_grad()
    def td_lambda(
        self, batch: EpisodeBatch, next_values: Tensor, lambdas: Tensor | float
    ) -> Tensor:
        """Raw λ-returns ``[B, T - 1, K]``, from the networks' values of rows 1 onward."""
        steps = self.rewards(batch), self.discounts(batch), self.raw(next_values)
        return lambda_returns(*steps, lambdas, batch.real_steps)

    @torch.no_grad()
    def n_step(self, batch: EpisodeBatch, next_values: Tensor, n: int) -> Tensor:
        steps = self.rewards(batch), self.discounts(batch), self.raw(next_values)
        return n_step_returns(*steps, n, batch.real_steps)

    def raw(self, values: Tensor) -> Tensor:
        return self.return_moments.restore(values) if self.return_moments else values

    def scaled(self, returns: Tensor, mask: Tensor) -> Tensor:
        """``returns`` on the networks' scale, after counting those under ``mask`` into it."""
        if not self.return_moments:
            return returns
        self.return_moments.update(returns, mask)
        return self.return_moments.standardise(returns)
