"""State-value critics."""

from dataclasses import dataclass

from torch import Tensor, nn

from marl.core.batch import EpisodeBatch
from marl.core.errors import SettingError
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.nets.agents import AgentContext, AgentSizes, RNNAgent, RNNSettings
from marl.nets.critics.base import (
    Assessment,
    CriticContext,
    CriticInputs,
    CriticSettings,
    ValueCritic,
)
from marl.nets.encoders import StateEncoder


@dataclass(frozen=True)
class StateValueSettings(CriticSettings):
    critic_use_rnn: bool = setting(False, "Give the critic a GRU.")
    critic_layers: int = setting(2, "Its hidden layers, counting the GRU.", at_least=1, at_most=64)
    layer_norm: bool = setting(False, "Put a LayerNorm after each hidden layer.")
    orthogonal_init: bool = setting(False, "Start from orthogonal weights and zero biases.")

    def __post_init__(self) -> None:
        if self.critic_use_rnn and self.critic_layers < 2:
            problem = "with a GRU it must be at least 2."
            raise SettingError("critic_layers", problem, ["critic_use_rnn"])

    def as_an_agent(self) -> RNNSettings:
        sizes = self.critic_hidden_dim, self.critic_use_rnn, self.critic_layers
        return RNNSettings(*sizes, self.layer_norm, self.orthogonal_init, output_gain=1.0)


@dataclass(frozen=True)
class CentralValueSettings(StateValueSettings):
    obs_individual_obs: bool = setting(False, "Show the critic each agent's own observation too.")


class StateValue(ValueCritic):
    """An agent network with one output, on whatever ``inputs`` makes of a batch."""

    def __init__(self, settings: StateValueSettings, inputs: nn.Module, sizes: AgentSizes) -> None:
        super().__init__()
        self.inputs, self.n_values = inputs, sizes.n_agents
        self.body = RNNAgent(settings.as_an_agent(), sizes)
        self.memory_shape = (self.n_values, self.body.n_memory) if self.body.n_memory else None

    def forward(self, batch: EpisodeBatch, context: CriticContext) -> Assessment:
        x, filled = self.body_inputs(batch)
        memory = x.new_zeros(0) if context.memory is None else context.memory
        out, features, _ = self.body(x, memory, AgentContext(filled, filled, context.extras))
        values = out[..., 0]
        return Assessment(
            values, values, (values,), memories=features if self.memory_shape else None
        )

    def body_inputs(self, batch: EpisodeBatch) -> tuple[Tensor, Tensor]:
        """``[B, T, K, F]``, and the rows that are not padding, ``[B, T, K]``."""
        x = self.inputs(batch).view(len(batch), batch.max_seq_length, self.n_values, -1)
        return x, batch["filled"].expand(-1, -1, self.n_values)


class IndependentCritic(StateValue):
    """``V_i(o_i)``."""

    Settings = StateValueSettings

    def __init__(self, settings: StateValueSettings, spec: EnvSpec) -> None:
        inputs = CriticInputs(settings, spec, state=False, own=True)
        sizes = AgentSizes(spec.n_agents, inputs.size, 1, settings.copies(spec))
        super().__init__(settings, inputs, sizes)


class CentralCritic(StateValue):
    """``V_i(s)``. Where every agent's would be the same, one ``V(s)`` serves them all."""

    Settings = CentralValueSettings

    def __init__(self, settings: CentralValueSettings, spec: EnvSpec) -> None:
        own = settings.obs_individual_obs
        inputs: StateEncoder | CriticInputs
        if settings.rewards.common_reward and settings.share_parameters and not own:
            inputs, n_values = StateEncoder(settings.encoder, spec), 1
        else:
            inputs, n_values = CriticInputs(settings, spec, state=True, own=own), spec.n_agents
        super().__init__(
            settings, inputs, AgentSizes(n_values, inputs.size, 1, settings.copies(spec))
        )
