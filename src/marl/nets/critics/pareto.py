"""The critic of Pareto actor-critic (Christianos et al., 2023). https://arxiv.org/abs/2209.14344"""

from functools import reduce

import torch
from torch import Tensor

from marl.core.batch import EpisodeBatch
from marl.core.errors import ConfigError
from marl.core.specs import DISCRETE, EnvSpec
from marl.nets.critics.base import Assessment, CriticContext, CriticSettings, ValueCritic
from marl.nets.encoders import StateEncoder
from marl.nets.layers import Linear, mlp
from marl.ops.masked import masked_logits, on_real_rows, pick

MAX_TEAM_ACTIONS = 4096
_PASSES_AT_ONCE = 8192  # of the network, which bounds the memory
_FORBIDDEN = -1e8  # a log-probability below this is that of a masked action


class ParetoCritic(ValueCritic):
    """Fits ``Q(s, u)`` to the returns, and judges an agent's action as if the others had made the
    best of it:

        Q+_i(u_i) = max_{u_-i} Q(s, u)      V_i = Σ_u' π_i(u') Q+_i(u')      A_i = Q+_i(u_i) - V_i

    Returns bootstrap from V_i. The maximum is exact, over all U^A choices of the team, where U
    counts an agent's ways to choose in every branch. An agent that does not act has just one.
    """

    Settings = CriticSettings
    actions = DISCRETE
    judges_actions = True

    def __init__(self, settings: CriticSettings, spec: EnvSpec) -> None:
        super().__init__()
        self.branches, self.n_agents, self.n = (
            spec.actions.branches,
            spec.n_agents,
            spec.actions.n_joint,
        )
        if self.n**self.n_agents > MAX_TEAM_ACTIONS:
            raise ConfigError(
                f"Pareto actor-critic searches all of the team's joint actions, at most "
                f"{MAX_TEAM_ACTIONS:,}. {self.n_agents} agents with {self.n} actions each have "
                "more. dcg searches larger teams by pairs."
            )
        width = settings.critic_hidden_dim
        self.n_values = 1 if settings.rewards.common_reward else spec.n_agents
        self.state = StateEncoder(settings.encoder, spec)
        self.situation = Linear(self.state.size + spec.n_agents, width)
        # The actions of all agents but the last go in, and a value for each of its own comes out.
        self.effects = torch.nn.Parameter(0.3 * torch.randn(spec.n_agents - 1, self.n, width))
        self.head = mlp([width, width, self.n_values * self.n])

    def forward(self, batch: EpisodeBatch, context: CriticContext) -> Assessment:
        acts, taken = batch.acts, torch.zeros_like(batch["actions"][..., 0])
        for size, chosen in zip(self.branches, batch["actions"].unbind(-1), strict=True):
            taken = (taken * size + chosen) * acts
        situation = self.situation(torch.cat([self.state(batch), acts.float()], -1))
        others = torch.nn.functional.one_hot(taken[..., :-1], self.n).flatten(-2).float()
        q = self.values(situation + others @ self.effects.flatten(0, 1))
        q = pick(q, taken[..., -1:].expand(q.shape[:-1])).expand(acts.shape)
        if context.only_fitted:
            return Assessment(q, q, (q,))

        log_probs = reduce(_every_sum, context.policy().log_probs)
        is_first = torch.arange(self.n, device=batch.device) == 0
        allowed = torch.where(acts[..., None], log_probs > _FORBIDDEN, is_first)
        hoped = on_real_rows(self._best_cases_in_parts, batch["filled"][..., 0], situation, allowed)
        expected = (masked_logits(log_probs, allowed).softmax(-1) * hoped).sum(-1)
        return Assessment(expected, expected, (q,), judged=pick(hoped, taken))

    def values(self, summed: Tensor) -> Tensor:
        """``[..., width]`` to ``[..., K, U]``, by the last agent's action."""
        return self.head(summed.relu()).unflatten(-1, (self.n_values, self.n))

    def table(self, situation: Tensor) -> Tensor:
        """Q of every joint action: ``[N, width]`` to ``[N, K, U, ..., U]``."""
        for effects in self.effects:
            situation = situation[..., None, :] + effects
        return self.values(situation).movedim(-2, 1)

    def best_cases(self, situation: Tensor, allowed: Tensor) -> Tensor:
        """Q+ ``[N, A, U]``, over what is ``allowed`` ``[N, A, U]``; 0 for the other actions."""
        table, shape = self.table(situation), (-1, 1, *[self.n] * self.n_agents)
        penalties = reduce(_every_sum, torch.where(allowed, 0, -torch.inf).unbind(1))
        table = (table + penalties.view(shape)).expand(-1, self.n_agents, *shape[2:])
        best = [
            table[:, i].reshape(len(table), self.n**i, self.n, -1).amax((1, 3))
            for i in range(self.n_agents)
        ]
        return torch.where(allowed, torch.stack(best, 1), 0)

    def _best_cases_in_parts(self, situation: Tensor, allowed: Tensor) -> Tensor:
        size = max(_PASSES_AT_ONCE // self.n ** (self.n_agents - 1), 1)
        return torch.cat([*map(self.best_cases, situation.split(size), allowed.split(size))])


def _every_sum(one: Tensor, other: Tensor) -> Tensor:
    """``[..., M]`` and ``[..., N]`` to ``[..., M N]``, in which ``other`` counts fastest."""
    return (one[..., None] + other[..., None, :]).flatten(-2)
