"""Value-decomposition networks (Sunehag et al., 2017). https://arxiv.org/abs/1706.05296"""

from torch import Tensor

from marl.core.settings import NoSettings
from marl.core.specs import EnvSpec
from marl.nets.mixers.base import Mixer, MixerContext


class VDNMixer(Mixer):
    """``Q_tot = Σ_a Q_a``."""

    def __init__(self, settings: NoSettings, spec: EnvSpec) -> None:
        super().__init__()

    def forward(self, utilities: Tensor, context: MixerContext) -> Tensor:
        return utilities.sum(-1, keepdim=True)
