"""What a network's values should be, and the loss for missing that.

Time is axis 1, and step t leads from row t to row t + 1. Of a batch's masks, ``real_steps`` leaves
out the padding, ``step_mask`` also the burn-in, and ``decision_mask`` also agents that don't act.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from marl.core.batch import EpisodeBatch
from marl.core.catalog import BONUSES
from marl.core.episode import Episode
from marl.core.rewards import RewardSettings
from marl.core.settings import Part, group, part, setting
from marl.core.specs import EnvSpec
from marl.learners.bonus import RewardBonus
from marl.learners.signals.mixture import Mixture
from marl.learners.signals.settings import SignalSettings
from marl.nets.moments import Observer, RunningMoments, steps_of
from marl.ops.scan import backward_scan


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
    reward_bonus: Part[RewardBonus] | None = part(
        BONUSES, None, "A shaped or intrinsic reward, added after any standardising of rewards."
    )
    huber_delta: float | None = setting(
        None, "Errors of values count linearly beyond this size, in place of squared.", above=0
    )
    signals: SignalSettings = group(SignalSettings)


class Returns(Observer):
    """Values and returns are ``[B, T, K]``, where K is 1 for the team's or A for the agents'.

    The networks' scale is the standardised one; ``raw`` and ``scaled`` convert.
    """

    def __init__(self, settings: ReturnSettings, spec: EnvSpec) -> None:
        super().__init__()
        self.settings = settings
        size = 1 if settings.rewards.common_reward else spec.n_agents
        self.reward_moments = RunningMoments(size) if settings.standardise_rewards else None
        self.return_moments = RunningMoments(size) if settings.standardise_returns else None
        self.bonus = settings.reward_bonus.build(spec) if settings.reward_bonus else None
        self.signals = Mixture(settings.signals, spec, settings.rewards)

    def observe(self, episodes: Sequence[Episode]) -> None:
        if self.reward_moments:
            self.reward_moments.update(torch.from_numpy(steps_of(episodes, "reward")))

    def rewards(self, batch: EpisodeBatch) -> Tensor:
        """``[B, T - 1, 1 or A]``: the one place where the built-in learners read rewards."""
        rewards = batch["reward"][:, :-1]
        if self.reward_moments:
            rewards = self.reward_moments.standardise(rewards)
        rewards = self.signals.mixed(rewards, batch)
        return rewards + self.bonus.of(batch) if self.bonus else rewards

    def update_bonuses(self, batch: EpisodeBatch) -> dict[str, Tensor | float]:
        """Train the bonus and the signals. Returns numbers to log."""
        metrics: dict[str, Tensor | float] = {}
        if self.bonus:
            metrics = {"bonus_mean": self.bonus.latest_mean, **self.bonus.update(batch)}
        for signal in self.signals.on:
            metrics |= signal.update(batch)
        return metrics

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
        """``returns`` on the networks' scale. Those under ``mask`` first move its moments."""
        if not self.return_moments:
            return returns
        self.return_moments.update(returns, mask)
        return self.return_moments.standardise(returns)


def lambda_returns(
    rewards: Tensor, discounts: Tensor, next_values: Tensor, lambdas: Tensor | float, real: Tensor
) -> Tensor:
    """``G_t = r_t + γ_t ((1 - λ_t) V_{t+1} + λ_t G_{t+1})``. All ``[B, T, 1 or K]``.

    The last real step bootstraps fully, whatever λ is; ``discounts`` is 0 where it must not.
    Generalised advantage estimates are ``G - V``.
    """
    if not isinstance(lambdas, Tensor) and lambdas == 0:
        return rewards + discounts * next_values
    carried = lambdas * has_next(real)
    return backward_scan(rewards + discounts * (1 - carried) * next_values, discounts * carried)


def n_step_returns(
    rewards: Tensor, discounts: Tensor, next_values: Tensor, n: int, real: Tensor
) -> Tensor:
    """``G_t = r_t + γ r_{t+1} + ... + γ^n V_{t+n}``, cut short where the real steps end."""
    goes_on = has_next(real)
    returns = rewards + discounts * next_values
    for _ in range(min(n, rewards.shape[1]) - 1):
        later = pad(returns[:, 1:], (0, 0, 0, 1))
        returns = rewards + discounts * torch.where(goes_on, later, next_values)
    return returns


def has_next(real: Tensor) -> Tensor:
    """``[B, T, K]`` bool: the steps that another real step follows."""
    return pad(real[:, 1:], (0, 0, 0, 1))


class TDLoss(NamedTuple):
    loss: Tensor
    priorities: Tensor  # [B]: each sample's mean absolute error
    metrics: dict[str, Tensor]


def td_loss(
    values: Tensor,
    targets: Tensor,
    mask: Tensor,
    batch: EpisodeBatch,
    emphasis: Tensor | float = 1,
    huber_delta: float | None = None,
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
    loss = (emphasis * squared(errors, huber_delta)).sum() / count
    with torch.no_grad():
        absolute = errors.abs().sum((1, 2))
        metrics = {
            "td_error_abs": absolute.sum() / count,
            "q_taken_mean": torch.where(mask, values, 0).sum() / count,
            "target_mean": torch.where(mask, targets, 0).sum() / count,
        }
    return TDLoss(loss, absolute / counts.clamp(min=1), metrics)


def squared(errors: Tensor, huber_delta: float | None = None) -> Tensor:
    """``e²``; or, beyond δ, its tangent ``2 δ |e| - δ²``, which is twice Huber's loss."""
    if huber_delta is None:
        return errors.square()
    within = errors.clamp(-huber_delta, huber_delta)
    return within * (2 * errors - within)
