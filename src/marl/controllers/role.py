"""RODE's controller: a role every few steps, and within it an action at each step."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from marl.controllers.base import Decision, Memory, Situation, Unrolled
from marl.controllers.value import ValueController, ValueSettings
from marl.core.batch import EpisodeBatch
from marl.core.scheme import Scheme
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.envs.contract import View
from marl.moved import takes_occasion
from marl.nets.agents import AgentContext
from marl.nets.extras import Extras
from marl.nets.roles import Roles

NO_ROLE = -1


@dataclass(frozen=True)
class RoleSettings(ValueSettings):
    n_role_clusters: int = setting(5, "The most roles to form.", at_least=1, at_most=100)
    role_interval: int = setting(5, "Steps for which a role is kept.", at_least=1)
    action_latent_dim: int = setting(20, "Size of an action's embedding.", at_least=1, at_most=1024)


class RoleController(ValueController):
    """``Q(role) = query(τ) · vector(role)`` and ``Q(u) = head_role(τ) · embedding(u)``.

    Until the roles are formed it trains by random play. Exploration's schedule starts then.
    """

    Settings = RoleSettings
    has_own_learner = True

    def __init__(self, settings: RoleSettings, spec: EnvSpec) -> None:
        self.n_roles, size = settings.n_role_clusters, settings.action_latent_dim
        super().__init__(settings, spec, n_outputs=self.n_roles * size)
        self.interval = settings.role_interval
        self.role_agent = settings.network.agent.build(self.sizes._replace(n_outputs=size))
        self.roles = Roles(self.n_roles, self.joint.n, size)

    def extra_scheme(self) -> Scheme:
        return {
            "roles": {
                "vshape": 1,
                "dtype": torch.long,
                "store_dtype": torch.int8,
                "group": "agents",
            },
            "role_avail_actions": {"vshape": self.joint.n, "dtype": torch.bool, "group": "agents"},
            "roles_chosen": {"vshape": 1, "dtype": torch.bool},  # an interval starts at this row
        }

    def initial_state(self, n_rows: int) -> Memory:
        n_agents = self.spec.n_agents
        return {
            **super().initial_state(n_rows),
            "role_hidden": torch.zeros(n_rows, n_agents, self.role_agent.n_memory),
            "role": torch.zeros(n_rows, n_agents, dtype=torch.long),
            "role_timer": torch.zeros(n_rows, 1, dtype=torch.long),  # steps until the next choice
        }

    @takes_occasion
    def act(self, view: View, memory: Memory, situation: Situation) -> tuple[Decision, Memory]:
        formed = self.roles.formed
        if not formed and situation.mode == "train":
            situation = situation._replace(mode="random")
        situation = situation._replace(t_env=self._since_forming(situation.t_env))
        inputs, context = self.step_inputs(view, memory)
        heads, _, hidden = self.agent(inputs, memory["hidden"], context)
        queries, _, role_hidden = self.role_agent(inputs, memory["role_hidden"], context)

        role_values = (queries[:, 0] @ self.roles.vectors.T).numpy()
        choice = self.selector.select(role_values, self.roles.in_use.numpy(), situation)
        is_due = memory["role_timer"] == 0
        roles = torch.where(is_due, torch.from_numpy(choice), memory["role"])

        available, role_sets = self.available(view), self.roles.actions[roles]
        allowed = within_role(torch.from_numpy(available), role_sets)
        values = torch.where(allowed, self._action_values(heads[:, 0], roles), -1e9)
        chosen, memory = self.select(values.numpy(), available, view, memory, situation)
        actions = self.to_actions(chosen)

        extras = {
            "roles": np.where(formed, roles.numpy(), NO_ROLE)[..., None],
            "role_avail_actions": role_sets.numpy(),
            "roles_chosen": is_due.numpy(),
        }
        timer = (memory["role_timer"] - 1) % self.interval * formed
        memory = {**memory, "role_hidden": role_hidden, "role": roles, "role_timer": timer}
        return Decision(actions, extras), self.remember(view, memory, hidden, actions)

    def unroll(self, batch: EpisodeBatch) -> Unrolled:
        """Action values under the roles that were stored."""
        heads, features, extras = super().unroll(batch)
        return Unrolled(self._action_values(heads, self.stored_roles(batch)), features, extras)

    def unroll_roles(self, batch: EpisodeBatch) -> Unrolled:
        """Role values ``[B, T, A, K]``."""
        start = self.start_of(batch)
        context = AgentContext(batch.alive, batch.acts, Extras())
        inputs = self.batch_inputs(batch, start)
        queries, features, _ = self.role_agent(inputs, start["role_hidden"], context)
        return Unrolled(queries @ self.roles.vectors.T, features, context.extras)

    def stored_roles(self, batch: EpisodeBatch) -> Tensor:
        """``[B, T, A]``. An episode's last row has no decision, and keeps the role before it."""
        roles, decided = batch["roles"][..., 0], batch["role_avail_actions"].any(-1)
        return torch.where(decided, roles, roles.roll(1, 1)).clamp(min=0)

    def exploration(self, t_env: int) -> dict[str, float]:
        return super().exploration(self._since_forming(t_env))

    def _since_forming(self, t_env: int) -> int:
        return t_env - int(self.roles.formed_at) if self.roles.formed else 0

    def _action_values(self, heads: Tensor, roles: Tensor) -> Tensor:
        """``[..., K * D]`` and ``[...]`` to ``[..., U]``."""
        heads = heads.unflatten(-1, (self.n_roles, -1))
        index = roles[..., None, None].expand(*roles.shape, 1, heads.shape[-1])
        return heads.gather(-2, index).squeeze(-2) @ self.roles.embeddings.T


def within_role(available: Tensor, role_sets: Tensor) -> Tensor:
    """The role's available actions; or, where it has none, every available one."""
    both = available & role_sets
    return torch.where(both.any(-1, keepdim=True), both, available)
