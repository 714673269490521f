"""Action-value critics, for off-policy actor-critics."""

import torch
from torch import Tensor

from marl.core.batch import EpisodeBatch
from marl.core.specs import EnvSpec
from marl.nets.critics.base import ActionCritic, CriticInputs, CriticSettings, seen_by_each
from marl.nets.layers import mlp


class IndependentActionCritic(ActionCritic):
    """``Q_i(o_i, u_i)``."""

    Settings = CriticSettings
    central = False

    def __init__(self, settings: CriticSettings, spec: EnvSpec) -> None:
        super().__init__()
        self.inputs = CriticInputs(settings, spec, state=self.central, own=True)
        n_actions = spec.actions.width * (1 + spec.n_agents * self.central)
        width = settings.critic_hidden_dim
        self.body = mlp([self.inputs.size + n_actions, width, width, 1], settings.copies(spec))

    def forward(self, batch: EpisodeBatch, own: Tensor, others: Tensor) -> Tensor:
        parts = [self.inputs(batch), own]
        if self.central:
            parts.append(seen_by_each(torch.zeros_like(others), others).flatten(-2))
        return self.body(torch.cat(parts, -1))[..., 0]


class CentralActionCritic(IndependentActionCritic):
    """``Q_i(s, o_i, u_1, ..., u_A)``."""

    central = True
