"""Q-learning for a team: IQL with no mixer; VDN, QMIX and their kin with one."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from marl.controllers.base import Unrolled
from marl.controllers.value import ValueController
from marl.core.batch import EpisodeBatch
from marl.core.catalog import MIXERS
from marl.core.clock import Clock
from marl.core.settings import Part, group, part, setting
from marl.core.specs import DISCRETE
from marl.learners.base import Learner, Loss, Supports, UpdateResult
from marl.learners.feeds.replay import ReplaySettings
from marl.learners.optimiser import Optimiser, OptimiserSettings
from marl.learners.returns import Returns, ReturnSettings, TDLoss, td_loss
from marl.learners.signals.settings import CloningSettings
from marl.learners.targets import Targets, TargetSettings
from marl.nets.extras import Extras
from marl.nets.mixers.base import Mixer, MixerContext
from marl.ops.masked import masked_argmax, pick


@dataclass(frozen=True)
class QSettings:
    mixer: Part[Mixer] | None = part(MIXERS, None, "Joins the agents' values; None for IQL.")
    double_q: bool = setting(True, "Pick the next action by the online network, not the target.")
    td_lambda: float = setting(0.0, "λ of TD(λ) targets; 0 is one step.", at_least=0, at_most=1)
    returns: ReturnSettings = group(ReturnSettings)
    targets: TargetSettings = group(TargetSettings)
    optimiser: OptimiserSettings = group(OptimiserSettings)
    replay: ReplaySettings = group(ReplaySettings)
    cloning: CloningSettings = group(CloningSettings)


class QLearner(Learner[QSettings, ValueController]):
    """Minimises ``(Q_tot(τ, u) - y)²``, where y is the λ-return of the target networks' values

        V_t = Q_tot'(τ_t, argmax_u Q(τ_t, u))

    over the available actions. With no mixer, each agent has its own Q and y. An agent is
    ``alive`` while in play, and ``acts`` where it decides; ``mac.joint`` numbers the joint choices
    of one agent's action branches.
    https://arxiv.org/abs/1803.11485
    """

    Settings: type = QSettings

    def __init__(self, settings: QSettings, controller: ValueController, *more: nn.Module) -> None:
        """``more`` are a subclass's own networks, to be trained in the same step."""
        super().__init__(settings, controller)
        self.mixer = settings.mixer.build(self.spec) if settings.mixer else None
        self.returns = Returns(settings.returns, self.spec)
        self.targets = Targets(settings.targets)
        self.target_mac = self.targets.copy_of(self.mac)
        self.target_mixer = self.targets.copy_of(self.mixer)
        self.optimiser = Optimiser(settings.optimiser, [self.mac, self.mixer, *more])
        self._set_up_cloning(settings.cloning, settings.optimiser.lr, self.returns)

    @classmethod
    def supports(cls, settings: QSettings) -> Supports:
        return Supports(ValueController, DISCRETE, individual_rewards=settings.mixer is None)

    def update(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        losses, metrics, priorities = self.loss(batch)
        return self.descend(losses, metrics, priorities, clock)

    def loss(self, batch: EpisodeBatch) -> Loss:
        td, extras = self.action_loss(batch, batch.step_mask if self.mixer else batch.decision_mask)
        return Loss({"loss": td.loss, **extras.losses}, td.metrics | extras.metrics, td.priorities)

    def action_loss(self, batch: EpisodeBatch, mask: Tensor) -> tuple[TDLoss, Extras]:
        """The TD loss over ``mask`` ``[B, T - 1, 1 or A]``, and what the networks add to it."""
        settings, available = self.settings, self.available(batch)
        online = self.mac.unroll(batch)
        with torch.no_grad():
            target = self.target_mac.unroll(batch)
            greedy = masked_argmax((online if settings.double_q else target).outputs, available)
            values = team_value(self.target_mixer, batch, target, greedy, available)
            returns = self.returns.td_lambda(batch, values[:, 1:], self.lambdas(batch))
        q_taken = team_value(self.mixer, batch, online, self.taken(batch, greedy), available)
        y, huber_delta = self.returns.scaled(returns, mask), settings.returns.huber_delta
        return td_loss(q_taken[:, :-1], y, mask, batch, huber_delta=huber_delta), online.extras

    def lambdas(self, batch: EpisodeBatch) -> Tensor | float:
        """Without a mixer, an agent has no value where it does not act, so its return runs on:
        what the team earns after its death still counts for it."""
        td_lambda = self.settings.td_lambda
        return td_lambda if self.mixer else torch.where(batch.acts[:, 1:], td_lambda, 1.0)

    def available(self, batch: EpisodeBatch) -> Tensor:
        """``[B, T, A, U]`` bool: the actions that a greedy choice may take."""
        return self.mac.joint.available(batch["avail_actions"])

    def taken(self, batch: EpisodeBatch, greedy: Tensor) -> Tensor:
        """``[B, T, A]``. An agent that waits makes no choice, so it counts at its best value."""
        return torch.where(batch.acts, self.mac.joint.index(batch["actions"]), greedy)

    def descend(
        self,
        losses: dict[str, Tensor],
        metrics: dict[str, Tensor],
        priorities: Tensor | None,
        clock: Clock,
    ) -> UpdateResult:
        """One step down the sum of ``losses``, with the gradient's norm clipped.

        The targets are copied every ``target_update_interval_or_tau`` updates; if that is at most
        1, they move by that share after each.
        """
        grad_norm = self.optimiser.step(losses)
        self.targets.follow(clock.updates + 1)
        return UpdateResult({**losses, **metrics, "grad_norm": grad_norm}, priorities)


def team_value(
    mixer: Mixer | None, batch: EpisodeBatch, agents: Unrolled, actions: Tensor, available: Tensor
) -> Tensor:
    """The value of ``actions`` ``[B, T, A]``: ``[B, T, 1]``, or ``[B, T, A]`` with no mixer."""
    utilities = pick(agents.outputs, actions) * batch.alive
    if mixer is None:
        return utilities
    context = MixerContext(
        batch, agents.extras, agents.features, actions, agents.outputs, available
    )
    return mixer(utilities, context)
