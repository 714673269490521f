"""Agents that talk: targeted multi-agent communication, after TarMAC (Das et al., 2019)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from marl.core.settings import setting
from marl.nets.agents import AgentContext, AgentOutput, AgentSizes, RNNAgent, RNNSettings
from marl.nets.attention import attend
from marl.nets.layers import Linear


@dataclass(frozen=True)
class CommunicationSettings(RNNSettings):
    message_dim: int = setting(32, "Size of a message, and of its key.", at_least=1, at_most=4096)


class CommunicatingAgent(RNNAgent):
    """Each living agent sends a key and a message, and hears those that match its query:

        heard_i = Σ_j softmax_j(q_i · k_j / √d) m_j        out_i = fc2(relu(W [h_i, heard_i]))

    Messages arrive within the step and don't enter the memory, so that whole sequences still
    train at once.
    """

    Settings = CommunicationSettings
    acts_alone = False

    def __init__(self, settings: CommunicationSettings, sizes: AgentSizes) -> None:
        super().__init__(settings, sizes)
        width, message = settings.hidden_dim, settings.message_dim
        self.speak = Linear(width, 3 * message, sizes.copies)
        self.listen = Linear(width + message, width, sizes.copies)

    def forward(self, x: Tensor, memory: Tensor, context: AgentContext) -> AgentOutput:
        own, memory = self.think(x, memory, context.acts)
        queries, keys, messages = self.speak(own).chunk(3, -1)
        heard = attend(queries, keys, messages, context.alive)
        features = torch.relu(self.listen(torch.cat([own, heard], -1)))
        return AgentOutput(self.fc2(features), features, memory)
