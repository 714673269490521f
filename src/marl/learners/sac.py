"""Soft actor-critic (Haarnoja et al., 2018), with independent or central critics."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from marl.controllers.policy import PolicyController
from marl.controllers.stochastic import StochasticController
from marl.core.batch import EpisodeBatch
from marl.core.errors import SettingError
from marl.core.settings import setting
from marl.learners.base import Supports
from marl.learners.ddpg import DDPGLearner, DDPGSettings, Draw
from marl.learners.optimiser import Optimiser
from marl.ops.distributions import ActionDistribution
from marl.ops.masked import masked_mean


@dataclass(frozen=True)
class SACSettings(DDPGSettings):
    twin_critics: bool = setting(True, "Train two critics, and trust the lower.")
    greedy_targets: bool = setting(False, "SAC's targets are always drawn.")
    temperature: float = setting(0.2, "The entropy's first weight, α.", above=0)
    learn_temperature: bool = setting(True, "Adjust α to hold the entropy at its target.")
    target_entropy_share: float = setting(
        0.4, "A branch's target entropy, as a share of a uniform choice's.", at_least=0, at_most=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.greedy_targets:
            raise SettingError("greedy_targets", "SAC's soft value is a mean over its own draws.")


class SACLearner(DDPGLearner):
    """DDPG on the soft value ``Q(s, u) + α H(π)`` with u ~ π, and no target policy.

    α descends ``log α (H - target)``. The target is -1 for each continuous part, and for each
    branch a share of the log of the number of available actions. https://arxiv.org/abs/1812.05905
    """

    Settings = SACSettings
    settings: SACSettings

    def __init__(self, settings: SACSettings, controller: PolicyController) -> None:
        super().__init__(settings, controller)
        log_alpha = nn.Parameter(torch.tensor(math.log(settings.temperature)))
        self.temperature = nn.ParameterDict({"log_alpha": log_alpha})
        self.temperature_optimiser = Optimiser(
            replace(settings.optimiser, weight_decay=0.0), [self.temperature]
        )

    @classmethod
    def supports(cls, settings: DDPGSettings) -> Supports:
        return super().supports(settings)._replace(controller=StochasticController)

    def make_target_policy(self) -> PolicyController:
        return self.mac

    def draw(self, policy: ActionDistribution, acts: Tensor) -> Draw:
        actions, entropy = policy.relaxed_sample()
        bonus = self.temperature["log_alpha"].detach().exp() * entropy * acts
        bonus = bonus.sum(-1, True) if self.settings.mixer else bonus
        return Draw(actions * acts[..., None], bonus, entropy)

    def train_policy(self, batch: EpisodeBatch) -> dict[str, Tensor]:
        metrics, log_alpha = super().train_policy(batch), self.temperature["log_alpha"]
        if self.settings.learn_temperature:
            target = masked_mean(self._target_entropy(batch)[:, :-1], batch.decision_mask)
            surplus = metrics["entropy"] - target
            self.temperature_optimiser.step({"temperature_loss": log_alpha * surplus})
        return metrics | {"temperature": log_alpha.detach().exp()}

    def _target_entropy(self, batch: EpisodeBatch) -> Tensor:
        """``[B, T, A]``."""
        actions = self.spec.actions
        target = torch.full_like(batch["acts"], -actions.continuous, dtype=torch.float32)
        for branch in (
            batch["avail_actions"].split(actions.branches, -1) if actions.branches else ()
        ):
            target += self.settings.target_entropy_share * branch.sum(-1).clamp(min=1).log()
        return target
