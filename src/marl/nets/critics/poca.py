"""MA-POCA's attention critic (Cohen et al., 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from marl.core.batch import EpisodeBatch
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.nets.attention import attend, attend_with_each_swapped
from marl.nets.critics.base import (
    Assessment,
    CriticContext,
    CriticSettings,
    ValueCritic,
    seen_by_each,
    taken_actions,
)
from marl.nets.encoders import Encoder
from marl.nets.layers import GRU, Linear, mlp

HEADS = 4


@dataclass(frozen=True)
class PocaSettings(CriticSettings):
    critic_use_rnn: bool | None = setting(None, "Give the critic a GRU; by default, as `use_rnn`.")
    use_rnn: bool = setting(True, "Give the agents a GRU; if False they are feed-forward.")


class PocaCritic(ValueCritic):
    """Attends over whoever is alive, so the dead need no placeholder:

        V = RSA(g(o_1), ..., g(o_n))          baseline_j = RSA(g(o_j), f(o_i, u_i) for i ≠ j)

    where RSA is residual self-attention, averaged over the agents. Both learn the team's λ-return,
    which runs on after a death: that credits an agent with what its death made possible.

    With memory, both also read a GRU's summary of V's averages so far. It knows no action of this
    step, so one serves every baseline. https://arxiv.org/abs/2111.05992
    """

    Settings = PocaSettings
    individual_rewards = False

    def __init__(self, settings: PocaSettings, spec: EnvSpec) -> None:
        super().__init__()
        width, copies = -(-settings.critic_hidden_dim // HEADS) * HEADS, settings.copies(spec)
        self.encoder = Encoder(settings.encoder, spec.sensors, copies)
        n_inputs = self.encoder.size
        self.g = self._embedding(n_inputs, width, copies)
        self.f = self._embedding(n_inputs + spec.actions.width, width, copies)
        self.query_key_value = Linear(width, 3 * width)
        self.project = Linear(width, width)
        self.norm = nn.LayerNorm(width)
        chosen = settings.critic_use_rnn
        remembers = settings.use_rnn if chosen is None else chosen
        self.head = mlp([width + 1 + width * remembers, width, 1])
        self.rnn = GRU(width, width) if remembers else None
        self.memory_shape = (1, width) if remembers else None

    @staticmethod
    def _embedding(n_inputs: int, width: int, copies: int) -> nn.Module:
        return nn.Sequential(Linear(n_inputs, width, copies), nn.ReLU(), nn.LayerNorm(width))

    def forward(self, batch: EpisodeBatch, context: CriticContext) -> Assessment:
        observations, alive = self.encoder(batch), batch.alive
        seen = self.g(observations)
        acting = self.f(torch.cat([observations, taken_actions(batch)], -1))
        of_seen, of_acting = (self.query_key_value(x).chunk(3, -1) for x in (seen, acting))

        # One set of entities for V, [B, T, 1, A, H], and one for each baseline, [B, T, A, A, H].
        for_value = self._pool(seen[:, :, None], attend(*of_seen, alive, HEADS)[:, :, None], alive)
        attended = attend_with_each_swapped(of_acting, of_seen, alive, HEADS)
        pooled = torch.cat([for_value, self._pool(seen_by_each(seen, acting), attended, alive)], 2)

        common = [alive.float().mean(-1)[..., None, None]]
        memories = None
        if self.rnn:
            memory = torch.zeros_like(for_value[:, 0]) if context.memory is None else context.memory
            common.append(memories := self.rnn(for_value, memory, batch["filled"]))
        beside = [x.expand(*pooled.shape[:3], -1) for x in common]
        outputs = self.head(torch.cat([pooled, *beside], -1))[..., 0]
        values = outputs[..., :1]
        # An agent that makes no choice has no baseline to learn.
        baselines = torch.where(batch.acts, outputs[..., 1:], values)
        return Assessment(values, baselines, (values, baselines), memories)

    def _pool(self, embedded: Tensor, attended: Tensor, alive: Tensor) -> Tensor:
        """``[B, T, K, A, H]`` twice to ``[B, T, K, H]``: the mean over the living."""
        shares = alive / alive.sum(-1, keepdim=True).clamp(min=1)
        return (self.norm(embedded + self.project(attended)) * shares[:, :, None, :, None]).sum(-2)
