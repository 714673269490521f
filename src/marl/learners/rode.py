"""RODE (Wang et al., 2021): learn what actions do, group them into roles, and learn both."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from marl.controllers.base import Unrolled
from marl.controllers.role import NO_ROLE, RoleController, within_role
from marl.core.batch import EpisodeBatch
from marl.core.catalog import MIXERS
from marl.core.clock import Clock
from marl.core.settings import Part, part, setting
from marl.core.specs import DISCRETE, ActionSpec
from marl.learners.base import Loss, Supports, UpdateResult
from marl.learners.optimiser import Optimiser
from marl.learners.q_learner import QLearner, QSettings, team_value
from marl.learners.returns import TDLoss, has_next, lambda_returns, td_loss
from marl.nets.mixers.base import Mixer
from marl.nets.roles import EffectModel
from marl.ops.masked import masked_argmax, masked_mean

REWARD_WEIGHT = 10.0


@dataclass(frozen=True)
class RodeSettings(QSettings):
    mixer: Part[Mixer] = part(MIXERS, "qmix", "Joins the agents' action values.")
    role_mixer: Part[Mixer] = part(MIXERS, "qmix", "Joins the agents' role values.")
    role_action_spaces_update_start: int = setting(
        50_000, "Steps of learning the actions' effects, before the roles are formed.", at_least=0
    )
    state_latent_dim: int = setting(32, "Width of the effect model.", at_least=1, at_most=16_384)
    whiten_embeddings: bool = setting(
        False, "Whiten the actions' embeddings once they are grouped."
    )
    reselect_roles: bool = setting(
        True, "Train actions under the roles that are now best; if False, under those played."
    )
    discount_within_roles: bool = setting(
        False, "A role's return is discounted at every step; if False, once an interval."
    )


class RodeLearner(QLearner):
    """First ``|ô' - o'|² + 10 (r̂ - r)²`` trains the action embeddings.

    Once they are clustered, the loss is the sum of two double-Q losses: one for the action at
    each step, within a role, and one for the role at the start of each interval of c steps:

        y_role = r_t + ... + r_t+c-1 + γ Q_role'(τ_t+c, argmax Q_role)

    https://arxiv.org/abs/2010.01523
    """

    Settings = RodeSettings
    settings: RodeSettings
    mac: RoleController
    target_mac: RoleController

    def __init__(self, settings: RodeSettings, controller: RoleController) -> None:
        choosing_roles = replace(controller.spec, actions=ActionSpec((controller.n_roles,)))
        self.role_mixer = settings.role_mixer.build(choosing_roles)
        super().__init__(settings, controller, self.role_mixer)
        self.target_role_mixer = self.targets.copy_of(self.role_mixer)
        n_actions, size = controller.roles.embeddings.shape
        self.effects = EffectModel(
            self.spec.n_agents, controller.encoder.size, n_actions, size, settings.state_latent_dim
        )
        self.effects_optimiser = Optimiser(settings.optimiser, [self.effects])

    @classmethod
    def supports(cls, settings: QSettings) -> Supports:
        return Supports(RoleController, DISCRETE, individual_rewards=False)

    def update(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        if self.mac.roles.formed:
            return super().update(batch, clock)
        losses = self.effects_loss(batch).terms
        self.effects_optimiser.step(losses)
        if clock.t_env < self.settings.role_action_spaces_update_start:
            return UpdateResult(losses)
        self.mac.roles.form(self.effects, clock.t_env, self.settings.whiten_embeddings)
        self.target_mac.roles.load_state_dict(self.mac.roles.state_dict())
        return UpdateResult(losses, clear_buffer=True, notes=self.mac.roles.describe())

    def loss(self, batch: EpisodeBatch) -> Loss:
        # Episodes that were open when the roles were formed begin with steps that have none.
        mask = batch.step_mask & (batch["roles"][:, :-1, 0] != NO_ROLE)
        selector = self.mac.unroll_roles(batch)
        replayed = self._reselected(batch, selector) if self.settings.reselect_roles else batch
        actions, extras = self.action_loss(replayed, mask)
        starts = mask & batch["roles_chosen"][:, :-1]
        roles, role_losses = self._role_loss(batch, selector, starts)
        losses = {"loss": actions.loss, **extras.losses, **role_losses}
        metrics = (
            actions.metrics | extras.metrics | {f"role_{k}": v for k, v in roles.metrics.items()}
        )
        return Loss(losses, metrics, actions.priorities)

    def start_from_loaded_weights(self) -> None:
        self.mac.roles.formed_at.clamp_(max=0)  # exploration counts from there, on a new clock
        super().start_from_loaded_weights()

    def available(self, batch: EpisodeBatch) -> Tensor:
        role_sets = self.mac.roles.actions[self.mac.stored_roles(batch)]
        return within_role(super().available(batch), role_sets)

    def _reselected(self, batch: EpisodeBatch, selector: Unrolled) -> EpisodeBatch:
        """``batch``, with the best role of each interval's first row kept up through it.

        A window that opens inside an interval keeps the stored role until the next.
        """
        best = masked_argmax(selector.outputs, self.mac.roles.in_use.expand_as(selector.outputs))
        rows = torch.arange(batch.max_seq_length, device=batch.device)[:, None]
        start = torch.where(batch["roles_chosen"], rows, -1).cummax(1).values.expand_as(best)
        roles = torch.where(start < 0, batch["roles"][..., 0], best.gather(1, start.clamp(min=0)))
        fields = {name: batch[name] for name in (*batch.layout.fields, "filled")}
        fields["roles"] = roles[..., None]
        return EpisodeBatch.of(batch.layout, fields, batch.weights, batch.burn_in)

    def _role_loss(
        self, batch: EpisodeBatch, online: Unrolled, mask: Tensor
    ) -> tuple[TDLoss, dict[str, Tensor]]:
        in_use = self.mac.roles.in_use.expand_as(online.outputs)
        with torch.no_grad():
            target = self.target_mac.unroll_roles(batch)
            greedy = masked_argmax((online if self.settings.double_q else target).outputs, in_use)
            values = team_value(self.target_role_mixer, batch, target, greedy, in_use)
        returns = self._role_returns(batch, values[:, 1:])
        q_taken = team_value(self.role_mixer, batch, online, self.mac.stored_roles(batch), in_use)
        y, huber_delta = self.returns.scaled(returns, mask), self.settings.returns.huber_delta
        td = td_loss(q_taken[:, :-1], y, mask, batch, huber_delta=huber_delta)
        extra = {f"role_{name}": loss for name, loss in online.extras.losses.items()}
        return td, {"role_loss": td.loss, **extra}

    @torch.no_grad()
    def _role_returns(self, batch: EpisodeBatch, next_values: Tensor) -> Tensor:
        """``[B, T - 1, 1]``. With λ = 1 inside an interval, its rewards add up until it ends."""
        is_inside = ~batch["roles_chosen"][:, 1:] & has_next(batch.real_steps)
        lambdas = torch.where(is_inside, 1.0, self.settings.td_lambda)
        discounts = self.returns.discounts(batch)
        if not self.settings.discount_within_roles:
            discounts = torch.where(is_inside, 1.0, discounts)
        steps = self.returns.rewards(batch), discounts, self.returns.raw(next_values)
        return lambda_returns(*steps, lambdas, batch.real_steps)

    def effects_loss(self, batch: EpisodeBatch) -> Loss:
        with torch.no_grad():
            observations = self.mac.encoder(batch)
        actions, mask = self.mac.joint.index(batch["actions"]), batch.decision_mask
        change, reward = self.effects(observations[:, :-1], actions[:, :-1], mask)
        errors = (change - observations.diff(dim=1)).square().sum(-1)
        losses = {  # a death blanks the observation, which is no effect of the action
            "effect_obs_loss": masked_mean(errors, mask & batch.alive[:, 1:]),
            "effect_reward_loss": REWARD_WEIGHT
            * masked_mean((reward - self.returns.rewards(batch)).square(), mask),
        }
        return Loss(losses, {})
