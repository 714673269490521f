"""Agent networks. They see ``[B, T, A, F]``: episodes, rows, agents and features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from marl.core.settings import setting
from marl.nets.extras import Extras
from marl.nets.layers import GRU, Linear
from marl.ops.masked import without_padding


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


class RNNAgent(Agent):
    """``fc2(rnn(relu(fc1(x))))``, where ``rnn`` is a GRU, or a linear layer and a ReLU."""

    Settings: type = RNNSettings

    def __init__(self, settings: RNNSettings, sizes: AgentSizes) -> None:
        super().__init__()
        width = self.n_features = settings.hidden_dim
        self.n_memory = width if settings.use_rnn else 0
        self.fc1 = Linear(sizes.n_inputs, width, sizes.copies)
        self.rnn = (GRU if settings.use_rnn else Linear)(width, width, sizes.copies)
        self.fc2 = Linear(width, sizes.n_outputs, sizes.copies)

    def forward(self, x: Tensor, memory: Tensor, context: AgentContext) -> AgentOutput:
        if self.n_memory or x.shape[1] == 1:  # the GRU skips padding by itself
            features, memory = self.think(x, memory, context.acts)
            return AgentOutput(self.fc2(features), features, memory)

        def feed_forward(rows: Tensor) -> tuple[Tensor, Tensor]:
            features, _ = self.think(rows, memory, context.acts)
            return self.fc2(features), features

        outputs, features = without_padding(feed_forward, context.alive.any(-1), x)
        return AgentOutput(outputs, features, memory)

    def think(self, x: Tensor, memory: Tensor, acts: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and the memory after the last row."""
        x = self.fc1(x).relu_()
        if not self.n_memory:
            return self.rnn(x).relu_(), memory
        features = self.rnn(x, memory, acts)
        return features, features[:, -1]
