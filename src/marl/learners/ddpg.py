"""Off-policy actor-critics with a deterministic policy: DDPG, MADDPG and FACMAC."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor

from marl.controllers.deterministic import DeterministicController
from marl.controllers.policy import PolicyController
from marl.core.batch import EpisodeBatch
from marl.core.catalog import CRITICS, MIXERS
from marl.core.clock import Clock
from marl.core.errors import SettingError
from marl.core.settings import Part, group, part, setting
from marl.core.specs import ANY_ACTIONS
from marl.learners.base import Learner, Loss, Supports, UpdateResult
from marl.learners.feeds.replay import ReplaySettings
from marl.learners.optimiser import ActorCriticOptimiserSettings, Optimiser
from marl.learners.returns import Returns, ReturnSettings, td_loss
from marl.learners.signals.settings import CloningSettings
from marl.learners.targets import Targets, TargetSettings
from marl.nets.critics.base import ActionCritic, taken_actions
from marl.nets.critics.ensemble import CriticEnsemble
from marl.nets.extras import Extras
from marl.nets.mixers.base import Mixer
from marl.ops.distributions import ActionDistribution
from marl.ops.masked import masked_mean

REG = 1e-3
WARM_START_BATCHES = 50  # in an epoch
WARM_START_MAX_EPOCHS = 200


@dataclass(frozen=True)
class DDPGSettings:
    critic_type: Part[ActionCritic] = part(CRITICS, "maddpg_critic", "The critic.")
    mixer: Part[Mixer] | None = part(MIXERS, None, "Joins the agents' values, as in FACMAC.")
    twin_critics: bool = setting(False, "Train two critics, and trust the lower.")
    policy_delay: int = setting(1, "Critic updates for each of the policy's.", at_least=1)
    greedy_targets: bool = setting(
        True, "The target policy takes its likeliest discrete action; if False, it draws one."
    )
    reg: float | None = setting(
        REG,
        "Penalty on the policy's squared outputs; None for 0.001 on continuous ones alone.",
        at_least=0,
    )
    td_lambda: float = setting(0.0, "λ of TD(λ) targets; 0 is one step.", at_least=0, at_most=1)
    critic_warm_start: bool = setting(False, "First train the critic alone on the random prefill.")
    patience: int = setting(5, "Epochs without a lower TD error that end it.", at_least=1)
    returns: ReturnSettings = group(ReturnSettings)
    targets: TargetSettings = group(TargetSettings)
    optimiser: ActorCriticOptimiserSettings = group(ActorCriticOptimiserSettings)
    replay: ReplaySettings = group(ReplaySettings)
    cloning: CloningSettings = group(CloningSettings)

    def __post_init__(self) -> None:
        if not issubclass(self.critic_type.factory, ActionCritic):
            raise SettingError("critic_type", "an off-policy actor-critic needs an ActionCritic.")
        if self.mixer and self.mixer.factory.needs_action_values:
            raise SettingError("mixer", "it needs a value for every action, as in Q-learning.")
        if self.critic_warm_start and not self.replay.prefill_steps:
            raise SettingError("critic_warm_start", "it needs random play: set prefill_steps.")


class Draw(NamedTuple):
    actions: Tensor  # [B, T, A, choices + size]; gradients pass through
    bonus: Tensor | float = 0.0  # what the choice adds to their value
    entropy: Tensor | None = None  # [B, T, A]


class DDPGLearner(Learner[DDPGSettings, PolicyController]):
    """The critic learns ``y = r + γ Q'(s', μ'(τ'))``, and each policy climbs ``Q(s, μ(τ))``.

    Without a mixer an agent deviates alone from the stored joint action, as in MADDPG. With one,
    all policies climb the team's value together, as in FACMAC.
    https://arxiv.org/abs/1706.02275, https://arxiv.org/abs/2003.06709
    """

    Settings: type = DDPGSettings

    def __init__(self, settings: DDPGSettings, controller: PolicyController) -> None:
        super().__init__(settings, controller)
        n_critics = 1 + settings.twin_critics
        self.critic = CriticEnsemble(settings.critic_type, settings.mixer, self.spec, n_critics)
        self.returns = Returns(settings.returns, self.spec)
        self.targets = Targets(settings.targets)
        self.target_critic = self.targets.copy_of(self.critic)
        self.target_mac = self.make_target_policy()
        self.optimiser = Optimiser(settings.optimiser, [self.mac])
        self.critic_optimiser = Optimiser(settings.optimiser.for_critic(), [self.critic])
        self._set_up_cloning(settings.cloning, settings.optimiser.lr, self.returns)

    @classmethod
    def supports(cls, settings: DDPGSettings) -> Supports:
        return Supports(DeterministicController, ANY_ACTIONS, settings.mixer is None)

    def make_target_policy(self) -> PolicyController:
        return self.targets.copy_of(self.mac)

    def update(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        with torch.no_grad():
            outputs = self.target_mac.unroll(batch).outputs
            policy = self.target_mac.distribution(outputs[:, 1:], batch["avail_actions"][:, 1:])
            next_actions, bonus, _ = self.draw_target(policy, batch.acts[:, 1:])
        metrics, priorities = self.train_critic(batch, next_actions, bonus)
        if clock.updates % self.settings.policy_delay == 0:
            metrics |= self.train_policy(batch)
        self.targets.follow(clock.updates + 1)
        return UpdateResult(metrics, priorities)

    def draw(self, policy: ActionDistribution, acts: Tensor) -> Draw:
        return Draw(policy.relaxed_sample(noisy=False)[0] * acts[..., None])

    def draw_target(self, policy: ActionDistribution, acts: Tensor) -> Draw:
        if self.settings.greedy_targets:
            return Draw(policy.greedy() * acts[..., None])
        return self.draw(policy, acts)

    def train_critic(
        self, batch: EpisodeBatch, next_actions: Tensor, bonus: Tensor | float
    ) -> tuple[dict[str, Tensor], Tensor | None]:
        terms, metrics, priorities = self.critic_loss(batch, next_actions, bonus)
        grad_norm = self.critic_optimiser.step(terms)
        return {**terms, **metrics, "critic_grad_norm": grad_norm}, priorities

    def train_policy(self, batch: EpisodeBatch) -> dict[str, Tensor]:
        terms, metrics, _ = self.policy_loss(batch)
        return {**terms, **metrics, "grad_norm": self.optimiser.step(terms)}

    def critic_loss(self, batch: EpisodeBatch, next_actions: Tensor, bonus: Tensor | float) -> Loss:
        settings, mask, extras = self.settings, batch.step_mask, Extras()
        with torch.no_grad():
            next_values = self.target_critic.lowest(batch[:, 1:], next_actions, next_actions)
            returns = self.returns.td_lambda(batch, next_values + bonus, settings.td_lambda)
        y, taken = self.returns.scaled(returns, mask), taken_actions(batch)[:, :-1]
        tds = [
            td_loss(q, y, mask, batch, huber_delta=settings.returns.huber_delta)
            for q in self.critic(batch[:, :-1], taken, taken, extras)
        ]
        terms = {"critic_loss": torch.stack([td.loss for td in tds]).sum(), **extras.losses}
        return Loss(terms, tds[0].metrics | extras.metrics, tds[0].priorities)

    def policy_loss(self, batch: EpisodeBatch) -> Loss:
        outputs, _, extras = self.mac.unroll(batch)
        outputs, steps, decisions = outputs[:, :-1], batch[:, :-1], batch.decision_mask
        policy = self.mac.distribution(outputs, steps["avail_actions"])
        own, bonus, entropy = self.draw(policy, steps.acts)
        together = self.settings.mixer is not None
        values = self.critic.lowest(steps, own, own if together else taken_actions(steps)) + bonus
        gain = masked_mean(values, batch.step_mask if together else decisions)
        reg, actions = self.settings.reg, self.spec.actions
        reg, first = (REG, actions.n_choices) if reg is None else (reg, 0)
        size = masked_mean(outputs[..., first : actions.width].square(), decisions[..., None])
        metrics = {} if entropy is None else {"entropy": masked_mean(entropy.detach(), decisions)}
        terms = {"pg_loss": reg * size - gain, **extras.losses}
        return Loss(terms, extras.metrics | metrics)

    def prepare(self, sample: Callable[[], EpisodeBatch]) -> Iterator[UpdateResult]:
        """Learn the random policy's values, until the TD error has stopped falling."""
        if not self.settings.critic_warm_start:
            return
        lowest, lowest_at, updates = torch.inf, 0, count(1)
        for epoch in range(1, WARM_START_MAX_EPOCHS + 1):
            errors = []
            for _ in range(WARM_START_BATCHES):
                batch = sample()
                metrics, _ = self.train_critic(batch, self._random_actions(batch[:, 1:]), 0.0)
                errors.append(metrics["td_error_abs"])
                self.targets.follow(next(updates))
            error = float(torch.stack(errors).mean())
            yield UpdateResult({"warm_start_td_error": error})
            if error < lowest:
                lowest, lowest_at = error, epoch
            if epoch - lowest_at >= self.settings.patience:
                break
        note = f"The critic warmed up for {epoch} epochs, to a TD error of {error:.4g}."
        yield UpdateResult({"warm_start_epochs": epoch}, save=True, notes=[note])

    def _random_actions(self, batch: EpisodeBatch) -> Tensor:
        available = batch["avail_actions"]
        unsquashed = (torch.rand_like(batch["continuous_actions"]) * 2 - 1).atanh()
        flat, branches = (
            torch.zeros_like(available, dtype=torch.float32),
            self.spec.actions.branches,
        )
        uniform = ActionDistribution(flat, available, branches, unsquashed, flat.new_zeros(()))
        return uniform.relaxed_sample(noisy=False)[0] * batch.acts[..., None]
