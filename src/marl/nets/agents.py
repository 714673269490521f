"""Agent networks. They see ``[B, T, A, F]``: episodes, rows, agents and features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from marl.core.errors import SettingError
from marl.core.settings import setting
from marl.nets.extras import Extras
from marl.nets.layers import GRU, Linear, initialise_orthogonally


class AgentSizes(NamedTuple):
    n_agents: int
    n_inputs: int
    n_outputs: int
    copies: int = 1  # sets of weights: 1 if the agents share them, else n_agents


class AgentContext(NamedTuple):
    alive: Tensor  # [B, T, A] bool
    acts: Tensor  # [B, T, A] bool; an agent's memory must change only where it acts
    extras: Extras


class AgentOutput(NamedTuple):
    outputs: Tensor  # [B, T, A, n_outputs]: action values, logits or means
    features: Tensor  # [B, T, A, n_features]: the last hidden layer
    memory: Tensor  # [B, A, n_memory]: the state after the last row


class Agent(nn.Module, ABC):
    """Built as ``cls(settings, sizes)``. Acting is the same call with T = 1."""

    n_features: int
    n_memory: int = 0  # it starts each episode at zero
    acts_alone: bool = True  # False if one agent's outputs depend on another's inputs

    @abstractmethod
    def forward(self, x: Tensor, memory: Tensor, context: AgentContext) -> AgentOutput: ...


@dataclass(frozen=True)
class RNNSettings:
    hidden_dim: int = setting(64, "Width of the hidden layers.", at_least=1, at_most=16_384)
    use_rnn: bool = setting(True, "Give the agents a GRU; if False they are feed-forward.")
    agent_layers: int = setting(2, "Hidden layers, counting the GRU.", at_least=1, at_most=64)
    layer_norm: bool = setting(False, "Put a LayerNorm after each hidden layer.")
    orthogonal_init: bool = setting(False, "Start from orthogonal weights and zero biases.")
    output_gain: float = setting(0.01, "With those, the gain of an agent's last layer.", above=0)

    def __post_init__(self) -> None:
        if self.use_rnn and self.agent_layers < 2:
            raise SettingError("agent_layers", "with a GRU it must be at least 2.", ["use_rnn"])


class RNNAgent(Agent):
    """``fc2(rnn(relu(fc1(x))))``, where ``rnn`` is a GRU, or a linear layer and a ReLU."""

    Settings: type = RNNSettings

    def __init__(self, settings: RNNSettings, sizes: AgentSizes) -> None:
        super().__init__()
        width, copies = settings.hidden_dim, sizes.copies
        self.n_features, self.n_memory = width, width if settings.use_rnn else 0

        def norm() -> list[nn.Module]:  # agents that share nothing must not share its weights
            return [nn.LayerNorm(width, elementwise_affine=copies == 1)] * settings.layer_norm

        first = [Linear(sizes.n_inputs, width, copies), *norm()]
        for _ in range(settings.agent_layers - 2):
            first += [nn.ReLU(), Linear(width, width, copies), *norm()]
        self.fc1 = _in_turn(first)
        is_deep, core = settings.agent_layers > 1, GRU if settings.use_rnn else Linear
        self.rnn = core(width, width, copies) if is_deep else nn.Identity()
        self.fc2 = _in_turn([*norm() * is_deep, Linear(width, sizes.n_outputs, copies)])
        if settings.orthogonal_init:
            initialise_orthogonally(self, settings.output_gain)

    def forward(self, x: Tensor, memory: Tensor, context: AgentContext) -> AgentOutput:
        features, memory = self.think(x, memory, context.acts)
        return AgentOutput(self.fc2(features), features, memory)

    def think(self, x: Tensor, memory: Tensor, acts: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and the memory after the last row."""
        x = self.fc1(x).relu()
        if not self.n_memory:
            return self.rnn(x).relu(), memory
        features = self.rnn(x, memory, acts)
        return features, features[:, -1]


def _in_turn(layers: list[nn.Module]) -> nn.Module:
    """A layer by itself keeps the names that PyMARL gives its weights."""
    return nn.Sequential(*layers) if len(layers) > 1 else layers[0]
