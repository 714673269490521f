"""A mixer with no constraint, for estimates that agents need not be able to maximise."""

import torch
from torch import Tensor

from marl.core.specs import EnvSpec
from marl.nets.encoders import EncoderSettings, StateEncoder
from marl.nets.layers import mlp
from marl.nets.mixers.base import Mixer, MixerContext


class UnrestrictedMixer(Mixer):
    """``Q* = f(s, Q_1, ..., Q_A) + V(s)``, where f has ``depth`` hidden layers and any weights."""

    def __init__(self, encoder: EncoderSettings, spec: EnvSpec, width: int, depth: int = 2) -> None:
        super().__init__()
        self.state = StateEncoder(encoder, spec)
        self.joint = mlp([self.state.size + spec.n_agents, *[width] * depth, 1])
        self.V = mlp([self.state.size, width, 1])

    def forward(self, utilities: Tensor, context: MixerContext) -> Tensor:
        state = self.state(context.batch)
        return self.joint(torch.cat([state, utilities], -1)) + self.V(state)
