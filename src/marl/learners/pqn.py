"""Parallelised Q-networks (Gallici et al., 2024). https://arxiv.org/abs/2407.04811"""

from dataclasses import dataclass

import torch

from marl.controllers.value import ValueController
from marl.core.batch import EpisodeBatch
from marl.core.catalog import MIXERS
from marl.core.clock import Clock
from marl.core.settings import Part, group, part, setting
from marl.core.specs import DISCRETE
from marl.learners.actor_critic import _means
from marl.learners.base import Learner, Loss, Supports, UpdateResult
from marl.learners.feeds.fresh import RolloutSettings
from marl.learners.optimiser import Optimiser, OptimiserSettings
from marl.learners.q_learner import team_value
from marl.learners.returns import Returns, ReturnSettings, td_loss
from marl.learners.signals.settings import CloningSettings
from marl.nets.extras import Extras
from marl.nets.mixers.base import Mixer
from marl.ops.masked import masked_argmax


@dataclass(frozen=True)
class PQNSettings:
    mixer: Part[Mixer] | None = part(MIXERS, None, "Joins the agents' values; None for IQL.")
    epochs: int = setting(4, "Passes over each rollout.", at_least=1, at_most=100_000)
    n_minibatches: int = setting(2, "Parts into which a pass splits the episodes.", at_least=1)
    td_lambda: float = setting(0.85, "λ of the Q(λ) targets.", at_least=0, at_most=1)
    returns: ReturnSettings = group(ReturnSettings)
    optimiser: OptimiserSettings = group(OptimiserSettings)
    rollout: RolloutSettings = group(RolloutSettings)
    cloning: CloningSettings = group(CloningSettings)


class PQNLearner(Learner[PQNSettings, ValueController]):
    """Q-learning on fresh rollouts, with no buffer and no target network. It minimises
    ``(Q_tot(τ, u) - G)²``, where G is Peng's Q(λ) return of the network as it is at that step:

        G_t = r_t + γ ((1 - λ) max_u Q_tot(τ_t+1, u) + λ G_t+1)

    Agents that are dead or wait count as they do in ``QLearner``.
    """

    Settings: type = PQNSettings

    def __init__(self, settings: PQNSettings, controller: ValueController) -> None:
        super().__init__(settings, controller)
        self.mixer = settings.mixer.build(self.spec) if settings.mixer else None
        self.returns = Returns(settings.returns, self.spec)
        self.optimiser = Optimiser(settings.optimiser, [self.mac, self.mixer])
        self._set_up_cloning(settings.cloning, settings.optimiser.lr, self.returns)

    @classmethod
    def supports(cls, settings: PQNSettings) -> Supports:
        return Supports(ValueController, DISCRETE, settings.mixer is None, on_policy=True)

    def update(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        count, history = min(self.settings.n_minibatches, len(batch)), []
        for _ in range(self.settings.epochs):
            for episodes in torch.randperm(len(batch)).tensor_split(count):
                terms, metrics, _ = self.loss(batch[episodes])
                history.append({**terms, **metrics, "grad_norm": self.optimiser.step(terms)})
        return UpdateResult(_means(history))

    def loss(self, batch: EpisodeBatch) -> Loss:
        settings, joint = self.settings, self.mac.joint
        mask = batch.step_mask if self.mixer else batch.decision_mask
        online, available = self.mac.unroll(batch), joint.available(batch["avail_actions"])
        greedy = masked_argmax(online.outputs, available)
        with torch.no_grad():
            best = team_value(
                self.mixer, batch, online._replace(extras=Extras()), greedy, available
            )
            is_valued = torch.ones_like(mask) if self.mixer else batch.acts[:, 1:]
            lambdas = torch.where(is_valued, settings.td_lambda, 1.0)
            y = self.returns.scaled(self.returns.td_lambda(batch, best[:, 1:], lambdas), mask)
        taken = torch.where(batch.acts, joint.index(batch["actions"]), greedy)
        q_taken = team_value(self.mixer, batch, online, taken, available)
        td = td_loss(q_taken[:, :-1], y, mask, batch, huber_delta=settings.returns.huber_delta)
        return Loss({"loss": td.loss, **online.extras.losses}, td.metrics | online.extras.metrics)
