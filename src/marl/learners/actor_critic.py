"""On-policy actor-critics: A2C, PPO, COMA and MA-POCA differ in their critic and their clip."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from marl.controllers.stochastic import StochasticController
from marl.core.batch import EpisodeBatch
from marl.core.catalog import CRITICS
from marl.core.clock import Clock
from marl.core.errors import SettingError
from marl.core.settings import Part, group, part, setting
from marl.learners.base import Learner, Supports, UpdateResult
from marl.learners.compiled_actor_critic import Step, critic_step, policy_step
from marl.learners.critic_memory import CriticMemory
from marl.learners.feeds.fresh import RolloutSettings
from marl.learners.optimiser import ActorCriticOptimiserSettings, Optimiser
from marl.learners.returns import Returns, ReturnSettings
from marl.learners.usual import is_just
from marl.nets.critics.base import Assessment, CriticContext, ValueCritic
from marl.nets.extras import Extras
from marl.ops.distributions import ActionDistribution
from marl.ops.masked import masked_mean, masked_moments
from marl.ops.passes import kernels_serve
from marl.ops.policy_loss import Played, compiled_policy_loss, policy_loss
from marl.ops.second_core import Pair


@dataclass(frozen=True)
class ActorCriticSettings:
    critic_type: Part[ValueCritic] = part(CRITICS, "cv_critic", "The critic.")
    epochs: int = setting(4, "Passes over each rollout.", at_least=1, at_most=100_000)
    critic_epochs: int | None = setting(
        None, "The critic's passes, if they differ.", at_least=1, at_most=100_000
    )
    n_minibatches: int = setting(1, "Parts into which a pass splits the episodes.", at_least=1)
    eps_clip: float | None = setting(0.2, "PPO's clip range; None for A2C.", above=0)
    entropy_coef: float = setting(0.01, "Weight of the entropy bonus.", at_least=0)
    td_lambda: float = setting(0.95, "λ of the returns, and so of GAE.", at_least=0, at_most=1)
    q_nstep: int | None = setting(None, "Use n-step returns in place of λ-returns.", at_least=1)
    standardise_advantages: bool = setting(True, "Standardise the advantages of each rollout.")
    advantage_floor: float = setting(
        0.0, "In standardising, divide the advantages by no less than this.", at_least=0
    )
    returns: ReturnSettings = group(ReturnSettings)
    optimiser: ActorCriticOptimiserSettings = group(ActorCriticOptimiserSettings)
    rollout: RolloutSettings = group(RolloutSettings)

    def __post_init__(self) -> None:
        if not issubclass(self.critic_type.factory, ValueCritic):
            raise SettingError("critic_type", "an on-policy learner needs a ValueCritic.")


class Estimates(NamedTuple):
    """What the critic made of a rollout before any update."""

    returns: Tensor  # [B, T - 1, K], on the critic's scale
    advantages: Tensor  # [B, T - 1, 1 or A]
    memory: Tensor | None  # [B, K, H]: a recurrent critic's, at each fragment's start


class ActorCriticLearner(Learner):
    """With ρ = π(u) / π_old(u), the policy maximises ``min(ρ A, clip(ρ, 1 ± ε) A) + c H(π)``.

    With no clip and one pass, ρ = 1 and this is the plain policy gradient. The critic minimises
    its squared error to the returns G, and ``A = G - baseline``.
    """

    Settings: type = ActorCriticSettings
    mac: StochasticController

    def __init__(self, settings: ActorCriticSettings, controller: StochasticController) -> None:
        super().__init__(settings, controller)
        self.critic = settings.critic_type.build(self.spec)
        self.critic_memory = CriticMemory(self.critic.memory_shape)
        self.returns = Returns(settings.returns, self.spec.n_agents)
        self.optimiser = Optimiser(settings.optimiser, [self.mac])
        self.critic_optimiser = Optimiser(settings.optimiser.for_critic(), [self.critic])
        self._at_once, self._critic_reads_policy = Pair(), False

    @classmethod
    def supports(cls, settings: ActorCriticSettings) -> Supports:
        critic = settings.critic_type.factory
        return Supports(StochasticController, critic.actions, critic.individual_rewards, True)

    def update(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        settings = self.settings
        estimates, metrics = self.estimate(batch)
        for_critic, for_policy = (
            _draw_minibatches(len(batch), epochs, settings.n_minibatches)
            for epochs in (settings.critic_epochs or settings.epochs, settings.epochs)
        )
        critic = partial(self._improve_critic, for_critic, batch, estimates)
        policy = partial(self._improve_policy, for_policy, batch, estimates)
        entwined = self._critic_reads_policy or self.critic.judges_actions
        of_critic, of_policy = (critic(), policy()) if entwined else self._at_once(critic, policy)
        return UpdateResult(metrics | of_critic | of_policy)

    def _improve_critic(
        self, minibatches: list[Tensor | None], batch: EpisodeBatch, estimates: Estimates
    ) -> dict[str, Tensor]:
        is_usual = is_just(ActorCriticLearner, self, "train_critic")
        step = is_usual and critic_step(self, batch, estimates)
        twin = partial(_on_share, self.train_critic, batch, estimates)
        return _passes(step or twin, minibatches)

    def _improve_policy(
        self, minibatches: list[Tensor | None], batch: EpisodeBatch, estimates: Estimates
    ) -> dict[str, Tensor]:
        advantages, decisions = estimates.advantages, batch.decision_mask
        if self.critic.judges_actions:  # its advantages know the rewards only through its training
            with torch.no_grad():
                advantages = self._advantages(self._assess(batch, estimates.memory, Extras()), None)
        advantages = advantages.expand_as(decisions)
        mean, variance = masked_moments(advantages, decisions)
        if self.settings.standardise_advantages:
            # In a rollout with no reward, all the spread is the critic's error.
            spread = variance.sqrt().clamp(min=self.settings.advantage_floor)
            advantages = (advantages - mean) / (spread + 1e-8)
        estimates = estimates._replace(advantages=advantages)
        is_usual = is_just(ActorCriticLearner, self, "train_policy")
        step = is_usual and policy_step(self, batch, estimates)
        twin = partial(_on_share, self.train_policy, batch, estimates)
        return _passes(step or twin, minibatches) | {"advantage_mean": mean}

    @torch.no_grad()
    def estimate(self, batch: EpisodeBatch) -> tuple[Estimates, dict[str, Tensor]]:
        settings = self.settings
        memory = self.critic_memory.recall(
            batch, lambda fragments, start: self._assess(fragments, start, Extras()).memories
        )
        assessed = self._assess(batch, memory, Extras())
        self.critic_memory.keep(batch, assessed.memories)
        if settings.q_nstep:
            returns = self.returns.n_step(batch, assessed.values[:, 1:], settings.q_nstep)
        else:
            returns = self.returns.td_lambda(batch, assessed.values[:, 1:], settings.td_lambda)

        advantages, steps = self._advantages(assessed, returns), batch.step_mask
        unexplained = masked_moments(returns - self.returns.raw(assessed.values[:, :-1]), steps)[1]
        explained = 1 - unexplained / masked_moments(returns, steps)[1].clamp(min=1e-8)
        estimates = Estimates(self.returns.scaled(returns, steps), advantages, memory)
        return estimates, {"explained_variance": explained.clamp(min=-1)}

    def _advantages(self, assessed: Assessment, returns: Tensor | None) -> Tensor:
        """Raw. Without ``returns``, the critic's values of the actions taken stand in for them."""
        outcomes = self.returns.raw(assessed.fitted[0][:, :-1]) if returns is None else returns
        return outcomes - self.returns.raw(assessed.baselines[:, :-1])

    def train_policy(self, batch: EpisodeBatch, estimates: Estimates) -> dict[str, Tensor]:
        outputs, _, extras = self.mac.unroll(batch)
        fields = [batch[k] for k in ("avail_actions", "actions", "unsquashed_actions", "log_probs")]
        played = Played._make([*fields, estimates.advantages, batch.decision_mask])
        terms = played, self.settings.eps_clip or math.inf, self.settings.entropy_coef
        if self.mac.is_plain_softmax and kernels_serve(outputs):
            result = compiled_policy_loss(outputs, self.spec.actions.branches, *terms)
        else:
            result = policy_loss(self.mac.distribution(outputs, played.available), *terms)
        metrics = result._asdict()
        losses = {"pg_loss": metrics.pop("loss"), **extras.losses}
        return {**losses, **extras.metrics, **metrics, "grad_norm": self.optimiser.step(losses)}

    def train_critic(self, batch: EpisodeBatch, estimates: Estimates) -> dict[str, Tensor]:
        extras = Extras()
        errors = [
            masked_mean((fitted[:, :-1] - estimates.returns).square(), batch.step_mask)
            for fitted in self._assess(batch, estimates.memory, extras).fitted
        ]
        losses = {"critic_loss": sum(errors[1:], errors[0]), **extras.losses}
        return {**losses, **extras.metrics, "critic_grad_norm": self.critic_optimiser.step(losses)}

    def _assess(self, batch: EpisodeBatch, memory: Tensor | None, extras: Extras) -> Assessment:
        @torch.no_grad()
        def policy() -> ActionDistribution:
            self._critic_reads_policy = True
            return self.mac.distribution(self.mac.unroll(batch).outputs, batch["avail_actions"])

        return self.critic(batch, CriticContext(policy, memory, extras))


def _draw_minibatches(n_episodes: int, epochs: int, count: int) -> list[Tensor | None]:
    """For each epoch, ``count`` random shares of the episodes. None stands for all of them."""
    if count == 1:
        return [None] * epochs
    orders = (torch.randperm(n_episodes) for _ in range(epochs))
    return [share for order in orders for share in order.tensor_split(min(count, n_episodes))]


def _passes(step: Step, minibatches: list[Tensor | None]) -> dict[str, Tensor]:
    """Train on every minibatch, and average the metrics."""
    history = defaultdict(list)
    for chosen in minibatches:
        for name, value in step(chosen).items():
            history[name].append(value.detach())
    return {name: torch.stack(values).mean() for name, values in history.items()}


def _on_share(
    train: Callable[[EpisodeBatch, Estimates], dict[str, Tensor]],
    batch: EpisodeBatch,
    estimates: Estimates,
    chosen: Tensor | None,
) -> dict[str, Tensor]:
    """Train on the ``chosen`` episodes, trimmed to their longest."""
    if chosen is None:
        return train(batch, estimates)
    n_rows = int(batch["filled"][chosen].sum(1).max())
    returns, advantages = (x[chosen, : n_rows - 1] for x in estimates[:2])
    memory = None if estimates.memory is None else estimates.memory[chosen]
    return train(batch[chosen, :n_rows], Estimates(returns, advantages, memory))
