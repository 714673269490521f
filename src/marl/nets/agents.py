"""Agent networks. They see ``[B, T, A, F]``: episodes, rows, agents and features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from marl.core.settings import setting
from marl.nets.extras import Extras
from marl.nets.layers import GRU, Linear, is_hooked, linear_layers, weights_of
from marl.ops.agent_passes import FeedForwardPass, RecurrentPass
from marl.ops.passes import kernels_serve, run_pass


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
        layers = self.usual_layers() if kernels_serve(x) else None
        if not layers or self.fc1.copies > 1 or x.dim() != 4 or not x.numel():
            features, memory = self.think(x, memory, context.acts)
            return AgentOutput(self.fc2(features), features, memory)
        # Rows at which nobody is alive are skipped, and their outputs are zero.
        real = context.alive.any(-1, keepdim=True).expand_as(context.acts)
        if not self.n_memory:
            outputs, features = run_pass(FeedForwardPass, (x, real), weights_of(layers))
            return AgentOutput(outputs, features, memory)
        inputs = (x, real, memory, context.acts)
        outputs, features = run_pass(RecurrentPass, inputs, weights_of(layers))
        return AgentOutput(outputs, features, features[:, -1])

    def usual_layers(self) -> list[nn.Module] | None:
        """All its layers, unless a subclass or a hook has made it more than kernels compute."""
        core = [self.rnn] if type(self.rnn) is GRU else linear_layers(self.rnn)
        ends = linear_layers(self.fc1, self.fc2)
        if not (core and ends) or is_hooked(self.rnn) or type(self).think is not RNNAgent.think:
            return None
        layers = [ends[0], *core, *ends[1:]]
        alike = all(layer.copies == ends[0].copies for layer in layers)
        return layers if alike and ends[0] is self.fc1 and core[0] is self.rnn else None

    def think(self, x: Tensor, memory: Tensor, acts: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and the memory after the last row."""
        x = self.fc1(x).relu()
        if not self.n_memory:
            return self.rnn(x).relu(), memory
        features = self.rnn(x, memory, acts)
        return features, features[:, -1]


def usual_layers(agent: Agent) -> list[nn.Module] | None:
    """The layers of an agent that a kernel may stand in for without calling it at all."""
    if not isinstance(agent, RNNAgent) or type(agent).forward is not RNNAgent.forward:
        return None
    return None if is_hooked(agent) else agent.usual_layers()


def shared_weights(agent: Agent) -> list[Tensor] | None:
    """Those layers' weights, if the team shares them and they lie where ``agent_forward`` runs."""
    layers = usual_layers(agent)
    if not layers or layers[0].copies != 1:
        return None
    weights = weights_of(layers)
    return weights if kernels_serve(weights[0]) else None
