"""QMIX (Rashid et al., 2018). https://arxiv.org/abs/1803.11485"""

from dataclasses import dataclass

from torch import Tensor, nn

from marl.core.settings import group, setting
from marl.core.specs import EnvSpec
from marl.nets.encoders import EncoderSettings, StateEncoder
from marl.nets.layers import Linear, mlp
from marl.nets.mixers.base import Mixer, MixerContext


@dataclass(frozen=True)
class QMixSettings:
    mixing_embed_dim: int = setting(32, "Width of the mixing layer.", at_least=1, at_most=16_384)
    hypernet_layers: int = setting(2, "Layers in each hypernetwork.", at_least=1, at_most=8)
    hypernet_embed: int = setting(64, "Width of the hypernetworks.", at_least=1, at_most=16_384)
    encoder: EncoderSettings = group(EncoderSettings)


class QMixer(Mixer):
    """``Q_tot = elu(Q |W1(s)| + b1(s)) · |w2(s)| + V(s)``, which rises with every utility."""

    Settings = QMixSettings

    def __init__(self, settings: QMixSettings, spec: EnvSpec) -> None:
        super().__init__()
        self.state = StateEncoder(settings.encoder, spec)
        size, width = self.state.size, settings.mixing_embed_dim
        hidden = [settings.hypernet_embed] * (settings.hypernet_layers - 1)
        self.hyper_w_1 = mlp([size, *hidden, spec.n_agents * width])
        self.hyper_w_final = mlp([size, *hidden, width])
        self.hyper_b_1 = Linear(size, width)
        self.V = mlp([size, width, 1])

    def forward(self, utilities: Tensor, context: MixerContext) -> Tensor:
        state = self.state(context.batch)
        w1 = self.hyper_w_1(state).abs().unflatten(-1, (utilities.shape[-1], -1))
        hidden = nn.functional.elu((utilities[..., None] * w1).sum(-2) + self.hyper_b_1(state))
        return (hidden * self.hyper_w_final(state).abs()).sum(-1, keepdim=True) + self.V(state)
