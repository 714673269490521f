"""MA-POCA's attention critic (Cohen et al., 2021)."""

import torch
from torch import Tensor, nn

from marl.core.batch import EpisodeBatch
from marl.core.specs import EnvSpec
from marl.nets.attention import attend
from marl.nets.critics.base import (
    Assessment,
    CriticContext,
    CriticSettings,
    ValueCritic,
    seen_by_each,
    taken_actions,
)
from marl.nets.encoders import Encoder
from marl.nets.layers import Linear, mlp

HEADS = 4


class PocaCritic(ValueCritic):
    """Attends over whoever is alive, so the dead need no placeholder:

        V = RSA(g(o_1), ..., g(o_n))          baseline_j = RSA(g(o_j), f(o_i, u_i) for i ≠ j)

    where RSA is residual self-attention, averaged over the agents. Both learn the team's λ-return,
    which runs on after a death: that credits an agent with what its death made possible.
    """

    Settings = CriticSettings
    individual_rewards = False

    def __init__(self, settings: CriticSettings, spec: EnvSpec) -> None:
        super().__init__()
        width, copies = -(-settings.critic_hidden_dim // HEADS) * HEADS, settings.copies(spec)
        self.encoder = Encoder(settings.encoder, spec.sensors, copies)
        n_inputs = self.encoder.size
        self.g = self._embedding(n_inputs, width, copies)
        self.f = self._embedding(n_inputs + spec.actions.width, width, copies)
        self.query_key_value = Linear(width, 3 * width)
        self.project = Linear(width, width)
        self.norm = nn.LayerNorm(width)
        self.head = mlp([width + 1, width, 1])

    @staticmethod
    def _embedding(n_inputs: int, width: int, copies: int) -> nn.Module:
        return nn.Sequential(Linear(n_inputs, width, copies), nn.ReLU(), nn.LayerNorm(width))

    def forward(self, batch: EpisodeBatch, context: CriticContext) -> Assessment:
        observations, alive = self.encoder(batch), batch.alive
        seen = self._entities(self.g(observations))
        acting = self._entities(self.f(torch.cat([observations, taken_actions(batch)], -1)))
        values = self._value(seen, alive)
        baselines = self._value(seen_by_each(seen, acting), alive[:, :, None])[..., 0]
        # An agent that makes no choice has no baseline to learn.
        baselines = torch.where(batch.acts, baselines, values)
        return Assessment(values, baselines, (values, baselines))

    def _entities(self, embedded: Tensor) -> Tensor:
        """Each embedding with its query, key and value, which every baseline can then share."""
        return torch.cat([embedded, self.query_key_value(embedded)], -1)

    def _value(self, entities: Tensor, alive: Tensor) -> Tensor:
        """``[..., A, 4H]`` to ``[..., 1]``."""
        embedded, queries, keys, values = entities.chunk(4, -1)
        mixed = self.norm(embedded + self.project(attend(queries, keys, values, alive, HEADS)))
        count = alive.sum(-1, keepdim=True)
        pooled = (mixed * alive[..., None]).sum(-2) / count.clamp(min=1)
        share_alive = (count / alive.shape[-1]).expand(*pooled.shape[:-1], 1)
        return self.head(torch.cat([pooled, share_alive], -1))
