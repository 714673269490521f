"""What most controllers have in common: inputs built one way, and an agent network."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from marl.controllers.base import Controller, Memory, Unrolled
from marl.core.batch import EpisodeBatch
from marl.core.catalog import AGENTS
from marl.core.settings import Part, group, part, setting
from marl.core.specs import EnvSpec
from marl.core.transforms import OneHot
from marl.envs.contract import Actions, View
from marl.nets.agents import Agent, AgentContext, AgentOutput, AgentSizes
from marl.nets.encoders import Encoder, EncoderSettings, Fields
from marl.nets.entities import EntityAgent
from marl.nets.entity_columns import EntityColumns, EntitySizes
from marl.nets.extras import Extras
from marl.ops.masked import hold


@dataclass(frozen=True)
class SharingSettings:
    share_parameters: bool = setting(True, "One network for all agents; if False, one each.")
    obs_agent_id: bool = setting(True, "Add the agent's one-hot id to its inputs.")

    def copies(self, spec: EnvSpec) -> int:
        return 1 if self.share_parameters else spec.n_agents


@dataclass(frozen=True)
class NetworkSettings:
    agent: Part[Agent] = part(AGENTS, "rnn", "The agent network.")
    obs_last_action: bool = setting(True, "Add the agent's last action to its inputs.")
    sharing: SharingSettings = group(SharingSettings)
    encoder: EncoderSettings = group(EncoderSettings)


class NetworkController(Controller):
    """Feeds the agent network each agent's observation, last action and id, in that order."""

    def __init__(
        self, settings: NetworkSettings, spec: EnvSpec, n_outputs: int, by_choice: bool = False
    ) -> None:
        """``by_choice`` says that the outputs start with one for each choice."""
        super().__init__(spec)
        copies = settings.sharing.copies(spec)
        over_entities = issubclass(settings.agent.factory, EntityAgent)
        lists = [sensor.name for sensor in spec.sensors if sensor.kind == "entities"]
        # For any agent, pooling the targets would hide which choice names which.
        in_order = lists if over_entities else [spec.actions.targets]
        self.encoder = Encoder(settings.encoder, spec.sensors, copies, in_order)
        self._one_hot = OneHot(spec.actions.branches)
        columns = [(i, u) for i, size in enumerate(spec.actions.branches) for u in range(size)]
        self._branch_of, self._choice_of = np.array(columns, np.int64).reshape(-1, 2).T
        self.n_last = spec.actions.width * settings.obs_last_action
        self.n_ids = spec.n_agents * settings.sharing.obs_agent_id
        n_inputs = self.encoder.size + self.n_last + self.n_ids
        sizes = spec.n_agents, n_inputs, n_outputs, copies
        self.sizes: AgentSizes | EntitySizes = AgentSizes(*sizes)
        if over_entities:
            places = EntityColumns.of(spec, self.encoder.widths, self.n_last, self.n_ids, by_choice)
            self.sizes = EntitySizes(*sizes, places)
        self.agent = settings.agent.build(self.sizes)

    def initial_state(self, n_rows: int) -> Memory:
        return {
            "hidden": torch.zeros(n_rows, self.spec.n_agents, self.agent.n_memory),
            "last_action": torch.zeros(n_rows, self.spec.n_agents, self.n_last),
        }

    def unroll(self, batch: EpisodeBatch) -> Unrolled:
        start = self.start_of(batch)
        context = AgentContext(batch.alive, batch.acts, Extras())
        outputs, features, _ = self.agent(self.batch_inputs(batch, start), start["hidden"], context)
        return Unrolled(outputs, features, context.extras)

    def batch_inputs(self, batch: EpisodeBatch, start: Memory) -> Tensor:
        """``[B, T, A, n_inputs]``."""
        last = None
        if self.n_last:
            taken = self._encode(batch["actions"], batch["continuous_actions"])
            last = hold(taken, batch.acts, start["last_action"])
        return self._inputs(batch, last)

    def step_inputs(self, view: View, memory: Memory) -> tuple[Tensor, AgentContext]:
        """``[R, 1, A, n_inputs]``, and its context."""
        fields = {
            n: torch.as_tensor(view[n][:, None]) for n in (*self.encoder.names, "alive", "acts")
        }
        last = memory["last_action"][:, None] if self.n_last else None
        return self._inputs(fields, last), AgentContext(fields["alive"], fields["acts"], Extras())

    def step(self, view: View, memory: Memory) -> AgentOutput:
        """The agent network on one row per team, with T = 1."""
        inputs, context = self.step_inputs(view, memory)
        return self.agent(inputs, memory["hidden"], context)

    def remember(self, view: View, memory: Memory, hidden: Tensor, actions: Actions) -> Memory:
        """The memory after a step. An agent that did not act keeps its last action."""
        last = memory["last_action"]
        if self.n_last:
            one_hot = actions.discrete[..., self._branch_of] == self._choice_of
            taken = np.concatenate([one_hot, actions.continuous], -1, dtype=np.float32)
            last = torch.from_numpy(np.where(view["acts"][..., None], taken, last.numpy()))
        return {**memory, "hidden": hidden, "last_action": last}

    def _encode(self, discrete: Tensor, continuous: Tensor) -> Tensor:
        one_hot = self._one_hot(discrete)
        return torch.cat([one_hot, continuous], -1) if self.spec.actions.continuous else one_hot

    def _inputs(self, fields: Fields, last_action: Tensor | None) -> Tensor:
        parts = [self.encoder(fields)]
        if last_action is not None:
            parts.append(last_action)
        if self.n_ids:
            ids = torch.eye(self.n_ids, device=parts[0].device)
            parts.append(ids.expand(*parts[0].shape[:2], -1, -1))
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)
