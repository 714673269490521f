"""One or two action critics, each with a mixer of its own if there is one."""

import torch
from torch import Tensor, nn

from marl.core.batch import EpisodeBatch
from marl.core.settings import Part
from marl.core.specs import EnvSpec
from marl.nets.critics.base import ActionCritic
from marl.nets.extras import Extras
from marl.nets.mixers.base import Mixer, MixerContext


class CriticEnsemble(nn.Module):
    def __init__(
        self, critic: Part[ActionCritic], mixer: Part[Mixer] | None, spec: EnvSpec, size: int
    ) -> None:
        super().__init__()
        self.critics = nn.ModuleList(critic.build(spec) for _ in range(size))
        self.mixers = nn.ModuleList([mixer.build(spec) for _ in range(size)] if mixer else [])

    def forward(
        self, batch: EpisodeBatch, own: Tensor, others: Tensor, extras: Extras
    ) -> list[Tensor]:
        """Each critic's ``[B, T, A]``, or with a mixer ``[B, T, 1]``."""
        values = [critic(batch, own, others) for critic in self.critics]
        for i, mixer in enumerate(self.mixers):
            values[i] = mixer(values[i] * batch.alive, MixerContext(batch, extras))
        return values

    def lowest(self, batch: EpisodeBatch, own: Tensor, others: Tensor) -> Tensor:
        values = self(batch, own, others, Extras())
        return values[0] if len(values) == 1 else torch.stack(values).amin(0)
