"""The two kinds of critic. K is 1 where a value is the team's, and A where it is each agent's.

Critics are trained on every step, also after an agent's death, when its observation is zero. Its
value there is what the team goes on to earn without it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from marl.core.batch import EpisodeBatch
from marl.core.rewards import RewardSettings
from marl.core.settings import group, setting
from marl.core.specs import ANY_ACTIONS, EnvSpec
from marl.nets.encoders import Encoder, EncoderSettings, StateEncoder
from marl.nets.extras import Extras
from marl.ops.distributions import ActionDistribution


@dataclass(frozen=True)
class CriticSettings:
    critic_hidden_dim: int = setting(128, "Width of the critic.", at_least=1, at_most=16_384)
    share_parameters: bool = setting(True, "One network for all agents; if False, one each.")
    encoder: EncoderSettings = group(EncoderSettings)
    rewards: RewardSettings = group(RewardSettings)

    def copies(self, spec: EnvSpec) -> int:
        return 1 if self.share_parameters else spec.n_agents


class Assessment(NamedTuple):
    """All on the networks' scale."""

    values: Tensor  # [B, T, K]: to bootstrap returns from
    baselines: Tensor  # [B, T, K]: an advantage is the return less this
    fitted: tuple[Tensor, ...]  # each [B, T, K]: what is trained towards the returns
    memories: Tensor | None = None  # [B, T, K, H]: a recurrent critic's state after each row
    judged: Tensor | None = None  # [B, T, K]: see ``judges_actions``; by default, ``fitted[0]``


class CriticContext(NamedTuple):
    policy: Callable[[], ActionDistribution]  # of every row, without gradients; computed on demand
    memory: Tensor | None  # [B, K, H]: a recurrent critic's state before the first row
    extras: Extras
    only_fitted: bool = False  # nothing else of the assessment will be read


class ValueCritic(nn.Module, ABC):
    """For on-policy learners. Built as ``cls(settings, spec)``."""

    actions: frozenset[str] = ANY_ACTIONS
    individual_rewards: bool = True
    judges_actions: bool = False  # its value of the action taken stands in for the return
    memory_shape: tuple[int, int] | None = None  # (K, H), if it is recurrent

    @abstractmethod
    def forward(self, batch: EpisodeBatch, context: CriticContext) -> Assessment: ...


class ActionCritic(nn.Module, ABC):
    """For off-policy learners. Built as ``cls(settings, spec)``."""

    @abstractmethod
    def forward(self, batch: EpisodeBatch, own: Tensor, others: Tensor) -> Tensor:
        """``[B, T, A]``: each agent's value if it takes ``own`` while the rest take ``others``.

        Both are ``[B, T, A, choices + size]``: one-hot branches, then the continuous part.
        """


class CriticInputs(nn.Module):
    """``[B, T, A, size]``: the state, the agent's own observation, or both; and its id."""

    def __init__(self, settings: CriticSettings, spec: EnvSpec, state: bool, own: bool) -> None:
        super().__init__()
        self.n_agents = spec.n_agents
        self.state = StateEncoder(settings.encoder, spec) if state else None
        copies, targets = settings.copies(spec), [spec.actions.targets]
        self.own = Encoder(settings.encoder, spec.sensors, copies, targets) if own else None
        self.size = spec.n_agents + sum(part.size for part in (self.state, self.own) if part)

    def forward(self, batch: EpisodeBatch) -> Tensor:
        shape = (len(batch), batch.max_seq_length, self.n_agents, -1)
        parts = [self.state(batch)[:, :, None].expand(shape)] if self.state else []
        if self.own:
            parts.append(self.own(batch))
        return torch.cat([*parts, torch.eye(self.n_agents, device=batch.device).expand(shape)], -1)


def taken_actions(batch: EpisodeBatch) -> Tensor:
    """``[B, T, A, choices + size]``, zero for an agent that does not act."""
    return (
        torch.cat([batch["actions_onehot"], batch["continuous_actions"]], -1)
        * batch.acts[..., None]
    )


def seen_by_each(own: Tensor, others: Tensor) -> Tensor:
    """``[B, T, A, D]`` twice to ``[B, T, A, A, D]``: in row i, agent i's is from ``own``."""
    is_self = torch.eye(own.shape[2], dtype=torch.bool, device=own.device)[..., None]
    return torch.where(is_self, own[:, :, None], others[:, :, None])
