"""MA-POCA's attention critic (Cohen et al., 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from marl.core.batch import EpisodeBatch
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.nets.attention import attention, attention_with_each_swapped
from marl.nets.critics.base import (
    Assessment,
    CriticContext,
    CriticSettings,
    ValueCritic,
    taken_actions,
)
from marl.nets.encoders import Encoder
from marl.nets.layers import GRU, Linear, mlp
from marl.ops.masked import on_real_rows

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
        chosen = getattr(settings, "critic_use_rnn", False)  # a subclass has its own settings
        remembers = settings.use_rnn if chosen is None else chosen
        head = mlp([width + 1 + width * remembers, width, 1])
        self.rnn, self.head = GRU(width, width) if remembers else None, head
        self.memory_shape = (1, width) if remembers else None

    @staticmethod
    def _embedding(n_inputs: int, width: int, copies: int) -> nn.Module:
        return nn.Sequential(Linear(n_inputs, width, copies), nn.ReLU(), nn.LayerNorm(width))

    def forward(self, batch: EpisodeBatch, context: CriticContext) -> Assessment:
        rows = self.encoder(batch), taken_actions(batch), batch.alive
        pooled = on_real_rows(self._pool, batch["filled"][..., 0], *rows)

        common, memories = [batch.alive.float().mean(-1)[..., None, None]], None
        if self.rnn:
            for_value = pooled[:, :, :1]
            memory = torch.zeros_like(for_value[:, 0]) if context.memory is None else context.memory
            common.append(memories := self.rnn(for_value, memory, batch["filled"]))
        beside = [x.expand(*pooled.shape[:3], -1) for x in common]
        outputs = self.head(torch.cat([pooled, *beside], -1))[..., 0]
        values = outputs[..., :1]
        # An agent that makes no choice has no baseline to learn.
        baselines = torch.where(batch.acts, outputs[..., 1:], values)
        return Assessment(values, baselines, (values, baselines), memories)

    def _pool(self, observations: Tensor, actions: Tensor, alive: Tensor) -> Tensor:
        seen, acting = self.g(observations), self.f(torch.cat([observations, actions], -1))
        return self._averages(seen, acting, alive.T.contiguous())

    def _averages(self, seen: Tensor, acting: Tensor, alive: Tensor) -> Tensor:
        """``[N, A, H]`` twice and ``[A, N]`` to ``[N, 1 + A, H]``: V's RSA, then the baselines'."""
        of_seen, of_acting = self._queries_keys_values(seen), self._queries_keys_values(acting)
        for_value = attention(*of_seen, alive)[:, None]
        for_baselines = attention_with_each_swapped(of_acting, of_seen, alive)
        attended = torch.cat([for_value, for_baselines], 1).flatten(2, 3).mT  # [A, 1 + A, N, H]
        # Member i is its observation alone in V's set and in its own baseline's.
        own = torch.eye(len(alive), device=alive.device)
        is_seen = nn.functional.pad(own, (1, 0), value=1)[..., None, None]
        embedded = acting.transpose(0, 1)[:, None].lerp(seen.transpose(0, 1)[:, None], is_seen)
        shares = (alive / alive.sum(0).clamp(min=1))[:, None, :, None]
        return (self.norm(embedded + self.project(attended)) * shares).sum(0).transpose(0, 1)

    def _queries_keys_values(self, embedded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """``[N, A, H]`` to three of ``[A, heads, d, N]``."""
        teams_last = self.query_key_value(embedded).flatten(1).T.contiguous()
        q, k, v = teams_last.view(embedded.shape[1], 3, HEADS, -1, len(embedded)).unbind(1)
        return q, k, v
