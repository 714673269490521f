"""Generative adversarial imitation (Ho and Ermon, 2016). https://arxiv.org/abs/1606.03476"""

import math
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from marl.core.batch import EpisodeBatch
from marl.core.specs import EnvSpec
from marl.learners.optimiser import Optimiser, OptimiserSettings
from marl.learners.recordings import Recordings
from marl.learners.signals.base import Signal, layers
from marl.learners.signals.decisions import Decisions, decisions_of, draw
from marl.learners.signals.settings import SignalSettings
from marl.nets.encoders import Encoder

PENALTY_WEIGHT = 10.0
MOST_WORTH = -math.log(1e-7)


class GAIL(Signal):
    """A decision is worth ``-log(1 - D)``, where D is the chance that it is from the recordings.

    D descends its cross-entropy, plus ``10 max(|∇D| - 1, 0)²`` at points between the two kinds.
    Punishing a gentle slope too would make D take sides before it knows anything. The reward is
    not centred: staying in play is often just what the recordings show.
    """

    not_saved = ("_expert",)
    name = "gail"
    is_centred = False

    def __init__(self, settings: SignalSettings, spec: EnvSpec, recordings: Recordings) -> None:
        super().__init__(settings, spec, settings.gail_strength)
        self.recordings, self.uses_actions = recordings, settings.gail_use_actions
        self.encoder, width = Encoder(settings.encoder, spec.sensors), settings.gail_hidden_dim
        n_inputs = self.encoder.size + spec.actions.width * self.uses_actions
        self.discriminator = layers(n_inputs, width, width).append(nn.Linear(width, 1))
        self.optimiser = Optimiser(OptimiserSettings(lr=settings.gail_lr), [self])

    def select(self, batch: EpisodeBatch) -> tuple[Tensor, Decisions]:
        return decisions_of(batch, self.spec)

    def worth(self, decisions: Decisions) -> Tensor:
        return softplus(self.discriminator(self._inputs(decisions))[:, 0]).clamp(max=MOST_WORTH)

    def loss(self, decisions: Decisions) -> tuple[Tensor, dict[str, Tensor]]:
        own = self._inputs(decisions)
        expert = self._inputs(
            {k: x.to(own.device) for k, x in draw(self._expert, len(own)).items()}
        )
        of_own, of_expert = self.discriminator(own), self.discriminator(expert)
        loss = (softplus(of_own) + softplus(-of_expert)).mean()

        between = own.lerp(expert, torch.rand(own.shape).to(own.device)).detach().requires_grad_()
        chances = self.discriminator(between).sigmoid()
        (slopes,) = torch.autograd.grad(chances.sum(), between, create_graph=True)
        penalty = (slopes.norm(dim=-1) - 1).relu().square().mean()
        estimates = {"policy": of_own.sigmoid().mean(), "expert": of_expert.sigmoid().mean()}
        return loss + PENALTY_WEIGHT * penalty, {"loss": loss, **estimates}

    def _inputs(self, decisions: Decisions) -> Tensor:
        features = self.encoder(decisions)
        return torch.cat([features, decisions["action"]], -1) if self.uses_actions else features

    @cached_property
    def _expert(self) -> Decisions:
        layout = self.recordings.layout
        batches = (EpisodeBatch.from_episodes(layout, [one]) for one in self.recordings.episodes)
        parts = [self.select(batch)[1] for batch in batches]
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
