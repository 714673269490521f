"""On-policy actor-critics: A2C, PPO, COMA and MA-POCA differ in their critic and their clip."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from marl.controllers.stochastic import StochasticController
from marl.core.batch import EpisodeBatch
from marl.core.catalog import CRITICS
from marl.core.clock import Clock
from marl.core.errors import SettingError
from marl.core.schedules import annealed
from marl.core.settings import Part, group, part, setting
from marl.learners.base import Learner, Loss, Supports, UpdateResult
from marl.learners.critic_memory import CriticMemory
from marl.learners.feeds.fresh import RolloutSettings
from marl.learners.optimiser import ActorCriticOptimiserSettings, Optimiser
from marl.learners.returns import Returns, ReturnSettings, squared
from marl.learners.signals.settings import CloningSettings
from marl.nets.critics.base import Assessment, CriticContext, ValueCritic
from marl.nets.extras import Extras
from marl.ops.distributions import ActionDistribution
from marl.ops.masked import masked_mean, masked_moments

MAX_LOG_RATIO = 20.0

Minibatches = list[list[Tensor | None]]
"""For each epoch, the episodes of each of its steps. None stands for all of them."""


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
    eps_clip_finish: float | None = setting(None, "Anneal the clip range to this.", at_least=0)
    entropy_coef_finish: float | None = setting(None, "Anneal that weight to this.", at_least=0)
    value_clip: float | None = setting(
        None, "A value gains nothing by moving further than this in one update.", above=0
    )
    target_kl: float | None = setting(
        None, "End the policy's passes once it has moved this far from the old one.", above=0
    )
    cloning: CloningSettings = group(CloningSettings)

    def __post_init__(self) -> None:
        if not issubclass(self.critic_type.factory, ValueCritic):
            raise SettingError("critic_type", "an on-policy learner needs a ValueCritic.")
        if self.eps_clip is None and self.eps_clip_finish is not None:
            raise SettingError("eps_clip_finish", "with eps_clip=None there is no clip to anneal.")


class Estimates(NamedTuple):
    """What the critic made of a rollout before any update."""

    returns: Tensor  # [B, T - 1, K], on the critic's scale
    advantages: Tensor  # [B, T - 1, 1 or A]
    memory: Tensor | None  # [B, K, H]: a recurrent critic's, at each fragment's start
    fitted: tuple[Tensor, ...] = ()  # each [B, T - 1, K]: its values, for value_clip


class ActorCriticLearner(Learner[ActorCriticSettings, StochasticController]):
    """With ρ = π(u) / π_old(u), the policy maximises ``min(ρ A, clip(ρ, 1 ± ε) A) + c H(π)``.

    With no clip and one pass, ρ = 1 and this is the plain policy gradient. The critic minimises
    its squared error to the returns G, and ``A = G - baseline``. Each has an optimiser of its own,
    which clips the gradient's norm.

    A critic gives ``values`` to bootstrap G from, ``baselines``, and what is ``fitted`` to G. For
    PPO and A2C all three are V. POCA also fits its baselines, and COMA fits Q(s, u).
    https://arxiv.org/abs/1707.06347, https://arxiv.org/abs/2103.01955
    """

    Settings: type = ActorCriticSettings

    def __init__(self, settings: ActorCriticSettings, controller: StochasticController) -> None:
        super().__init__(settings, controller)
        self.critic = settings.critic_type.build(self.spec)
        self.critic_memory = CriticMemory(self.critic.memory_shape)
        self.returns = Returns(settings.returns, self.spec)
        self.optimiser = Optimiser(settings.optimiser, [self.mac])
        self.critic_optimiser = Optimiser(settings.optimiser.for_critic(), [self.critic])
        self._set_up_cloning(settings.cloning, settings.optimiser.lr, self.returns)

    @classmethod
    def supports(cls, settings: ActorCriticSettings) -> Supports:
        critic = settings.critic_type.factory
        return Supports(
            StochasticController, critic.actions, critic.individual_rewards, on_policy=True
        )

    def update(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        estimates, metrics = self.estimate(batch)
        for_critic = self.shuffle(batch, self.settings.critic_epochs or self.settings.epochs)
        for_policy = self.shuffle(batch, self.settings.epochs)
        metrics |= self.improve_critic(batch, estimates, for_critic)
        metrics |= self.improve_policy(batch, estimates, for_policy)
        return UpdateResult(metrics)

    def improve_critic(
        self, batch: EpisodeBatch, estimates: Estimates, epochs: Minibatches
    ) -> dict[str, Tensor]:
        history = []
        for epoch in epochs:
            for episodes in epoch:
                history.append(self.train_critic(*_minibatch(batch, estimates, episodes)))
        return _means(history)

    def improve_policy(
        self, batch: EpisodeBatch, estimates: Estimates, epochs: Minibatches
    ) -> dict[str, Tensor]:
        estimates, metrics = self.finish_advantages(batch, estimates)
        history = []
        for epoch in epochs:
            for episodes in epoch:
                history.append(self.train_policy(*_minibatch(batch, estimates, episodes)))
                if self.settings.target_kl and history[-1]["kl"] > self.settings.target_kl:
                    return _means(history) | metrics
        return _means(history) | metrics

    def train_critic(self, batch: EpisodeBatch, estimates: Estimates) -> dict[str, Tensor]:
        terms, metrics, _ = self.critic_loss(batch, estimates)
        return {**terms, **metrics, "critic_grad_norm": self.critic_optimiser.step(terms)}

    def train_policy(self, batch: EpisodeBatch, estimates: Estimates) -> dict[str, Tensor]:
        terms, metrics, _ = self.policy_loss(batch, estimates)
        return {**terms, **metrics, "grad_norm": self.optimiser.step(terms)}

    def critic_loss(self, batch: EpisodeBatch, estimates: Estimates) -> Loss:
        """``(V - G)²``; with ``value_clip``, the worse of that and the same for V near V_old."""
        clip, huber_delta = self.settings.value_clip, self.settings.returns.huber_delta
        extras, losses = Extras(), []
        for i, fitted in enumerate(self._assess(batch, estimates.memory, extras).fitted):
            values = fitted[:, :-1]
            errors = squared(values - estimates.returns, huber_delta)
            if clip:
                near = values.clamp(estimates.fitted[i] - clip, estimates.fitted[i] + clip)
                errors = torch.maximum(errors, squared(near - estimates.returns, huber_delta))
            losses.append(masked_mean(errors, batch.step_mask))
        return Loss({"critic_loss": sum(losses[1:], losses[0]), **extras.losses}, extras.metrics)

    def policy_loss(self, batch: EpisodeBatch, estimates: Estimates) -> Loss:
        """``-min(ρ A, clip(ρ, 1 ± ε) A) - c H(π)``, averaged over the agents' decisions."""
        mask, advantages = batch.decision_mask, estimates.advantages
        outputs, _, extras = self.mac.unroll(batch)
        policy = self.mac.distribution(outputs, batch["avail_actions"])
        log_probs = policy.log_prob(batch["actions"], batch["unsquashed_actions"])
        log_ratios = torch.where(mask, (log_probs - batch["log_probs"])[:, :-1], 0)
        log_ratios = log_ratios.clamp(max=MAX_LOG_RATIO)
        ratios = log_ratios.exp()
        clipped = ratios.clamp(1 - self.clip_range(), 1 + self.clip_range())
        gain = masked_mean(torch.minimum(ratios * advantages, clipped * advantages), mask)
        entropy = masked_mean(policy.entropy()[:, :-1], mask)
        loss = -gain - self.entropy_weight() * entropy
        with torch.no_grad():
            metrics = {
                "entropy": entropy.detach(),
                "kl": masked_mean(ratios - 1 - log_ratios, mask),
                "clip_fraction": masked_mean((clipped != ratios).float(), mask),
            }
        return Loss({"pg_loss": loss, **extras.losses}, extras.metrics | metrics)

    def clip_range(self) -> float:
        start, finish = self.settings.eps_clip, self.settings.eps_clip_finish
        return annealed(start, finish, self.anneal_progress) if start else math.inf

    def entropy_weight(self) -> float:
        start, finish = self.settings.entropy_coef, self.settings.entropy_coef_finish
        return annealed(start, finish, self.anneal_progress)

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
        fitted = tuple(values[:, :-1] for values in assessed.fitted)
        estimates = Estimates(self.returns.scaled(returns, steps), advantages, memory, fitted)
        return estimates, {"explained_variance": explained.clamp(min=-1)}

    def _advantages(self, assessed: Assessment, returns: Tensor | None) -> Tensor:
        """Raw. Without ``returns``, the critic's values of the actions taken stand in for them."""
        judged = assessed.fitted[0] if assessed.judged is None else assessed.judged
        outcomes = self.returns.raw(judged[:, :-1]) if returns is None else returns
        return outcomes - self.returns.raw(assessed.baselines[:, :-1])

    @torch.no_grad()
    def finish_advantages(
        self, batch: EpisodeBatch, estimates: Estimates
    ) -> tuple[Estimates, dict[str, Tensor]]:
        """One for each decision, ``[B, T - 1, A]``, and standardised if that is asked for."""
        advantages, decisions = estimates.advantages, batch.decision_mask
        if self.critic.judges_actions:  # COMA: A = Q(s, u) - baseline, by the trained critic
            advantages = self._advantages(self._assess(batch, estimates.memory, Extras()), None)
        advantages = advantages.expand_as(decisions)
        mean, variance = masked_moments(advantages, decisions)
        if self.settings.standardise_advantages:
            # In a rollout with no reward, all the spread is the critic's error.
            spread = variance.sqrt().clamp(min=self.settings.advantage_floor)
            advantages = (advantages - mean) / (spread + 1e-8)
        return estimates._replace(advantages=advantages), {"advantage_mean": mean}

    def shuffle(self, batch: EpisodeBatch, n_epochs: int) -> Minibatches:
        if self.settings.n_minibatches == 1:
            return [[None]] * n_epochs
        count = min(self.settings.n_minibatches, len(batch))
        return [[*torch.randperm(len(batch)).tensor_split(count)] for _ in range(n_epochs)]

    def _assess(self, batch: EpisodeBatch, memory: Tensor | None, extras: Extras) -> Assessment:
        @torch.no_grad()
        def policy() -> ActionDistribution:
            return self.mac.distribution(self.mac.unroll(batch).outputs, batch["avail_actions"])

        return self.critic(batch, CriticContext(policy, memory, extras, torch.is_grad_enabled()))


def _minibatch(
    batch: EpisodeBatch, estimates: Estimates, episodes: Tensor | None
) -> tuple[EpisodeBatch, Estimates]:
    """Those episodes, trimmed to their longest."""
    if episodes is None:
        return batch, estimates
    n_rows = batch.max_seq_length
    if not batch.keeps_length:
        n_rows = int(batch["filled"][episodes].sum(1).max())
    by_step = estimates.returns, estimates.advantages, *estimates.fitted
    returns, advantages, *fitted = (x[episodes, : n_rows - 1] for x in by_step)
    memory = None if estimates.memory is None else estimates.memory[episodes]
    return batch[episodes, :n_rows], Estimates(returns, advantages, memory, tuple(fitted))


def _means(history: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    names = dict.fromkeys(name for step in history for name in step)
    return {k: torch.stack([s[k].detach() for s in history if k in s]).mean() for k in names}
