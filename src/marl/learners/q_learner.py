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
from marl.learners.base import Learner, Supports, UpdateResult
from marl.learners.compiled_q import compiled_descent
from marl.learners.feeds.replay import ReplaySettings
from marl.learners.optimiser import Optimiser, OptimiserSettings
from marl.learners.returns import Returns, ReturnSettings
from marl.learners.targets import Targets, TargetSettings
from marl.learners.td import TDLoss, td_loss
from marl.learners.usual import is_just
from marl.nets.extras import Extras
from marl.nets.mixers.base import Mixer, MixerContext
from marl.ops.masked import masked_argmax, pick
from marl.ops.second_core import Pair


@dataclass(frozen=True)
class QSettings:
    mixer: Part[Mixer] | None = part(MIXERS, None, "Joins the agents' values; None for IQL.")
    double_q: bool = setting(True, "Pick the next action by the online network, not the target.")
    td_lambda: float = setting(0.0, "λ of TD(λ) targets; 0 is one step.", at_least=0, at_most=1)
    returns: ReturnSettings = group(ReturnSettings)
    targets: TargetSettings = group(TargetSettings)
    optimiser: OptimiserSettings = group(OptimiserSettings)
    replay: ReplaySettings = group(ReplaySettings)


class QLearner(Learner):
    """Minimises ``(Q_tot(τ, u) - y)²``, where y is the λ-return of the target networks' values

        V_t = Q_tot'(τ_t, argmax_u Q(τ_t, u))

    over the available actions. With no mixer, each agent has its own Q and y.
    """

    Settings: type = QSettings
    mac: ValueController

    def __init__(self, settings: QSettings, controller: ValueController, *more: nn.Module) -> None:
        """``more`` are a subclass's own networks, to be trained in the same step."""
        super().__init__(settings, controller)
        self.mixer = settings.mixer.build(self.spec) if settings.mixer else None
        self.returns = Returns(settings.returns, self.spec.n_agents)
        self.targets = Targets(settings.targets)
        self.target_mac = self.targets.copy_of(self.mac)
        self.target_mixer = self.targets.copy_of(self.mixer)
        self.optimiser = Optimiser(settings.optimiser, [self.mac, self.mixer, *more])
        self._agents_at_once, self._mixers_at_once = Pair(), Pair()

    @classmethod
    def supports(cls, settings: QSettings) -> Supports:
        return Supports(ValueController, DISCRETE, individual_rewards=settings.mixer is None)

    def update(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        mask = batch.step_mask if self.mixer else batch.decision_mask
        is_usual = is_just(QLearner, self, "action_loss", "taken", "descend")
        if is_usual and (stepped := compiled_descent(self, batch, mask)):
            td, grad_norm = stepped
            return self._conclude({"loss": td.loss, **td.metrics}, grad_norm, td.priorities, clock)
        td, extras = self.action_loss(batch, mask)
        losses = {"loss": td.loss, **extras.losses}
        return self.descend(losses, td.metrics | extras.metrics, td.priorities, clock)

    def action_loss(self, batch: EpisodeBatch, mask: Tensor) -> tuple[TDLoss, Extras]:
        available = self.available(batch)
        online, target = self._agents_at_once(
            lambda: self.mac.unroll(batch), torch.no_grad()(lambda: self.target_mac.unroll(batch))
        )
        greedy = masked_argmax((online if self.settings.double_q else target).outputs, available)
        q_taken, returns = self._mixers_at_once(
            lambda: team_value(self.mixer, batch, online, self.taken(batch, greedy), available),
            lambda: self._target_returns(batch, target, greedy, available),
        )
        td = td_loss(q_taken[:, :-1], self.returns.scaled(returns, mask), mask, batch)
        return td, online.extras

    @torch.no_grad()
    def _target_returns(
        self, batch: EpisodeBatch, target: Unrolled, greedy: Tensor, available: Tensor
    ) -> Tensor:
        values = team_value(self.target_mixer, batch, target, greedy, available)
        lambdas = self.settings.td_lambda
        if self.mixer is None:
            # An agent has no value of its own where it does not act, so there its return runs on:
            # what the team earns after its death still counts for it.
            lambdas = torch.where(batch.acts[:, 1:], lambdas, 1.0)
        return self.returns.td_lambda(batch, values[:, 1:], lambdas)

    def available(self, batch: EpisodeBatch) -> Tensor:
        """``[B, T, A, U]`` bool: the actions that a greedy choice may take."""
        return self.mac.joint.available(batch["avail_actions"])

    def taken(self, batch: EpisodeBatch, greedy: Tensor) -> Tensor:
        """``[B, T, A]``. An agent that waits makes no choice, so it counts at its best value."""
        return torch.where(batch["acts"], self.mac.joint.index(batch["actions"]), greedy)

    def descend(
        self,
        losses: dict[str, Tensor],
        metrics: dict[str, Tensor],
        priorities: Tensor,
        clock: Clock,
    ) -> UpdateResult:
        return self._conclude(losses | metrics, self.optimiser.step(losses), priorities, clock)

    def _conclude(
        self, metrics: dict[str, Tensor], grad_norm: Tensor, priorities: Tensor, clock: Clock
    ) -> UpdateResult:
        self.targets.follow(clock.updates + 1)
        return UpdateResult({**metrics, "grad_norm": grad_norm}, priorities)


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
