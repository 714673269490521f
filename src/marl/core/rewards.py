"""Joining the team's reward and the agents' own into what a learner maximises."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from marl.core.settings import setting


@dataclass(frozen=True)
class RewardSettings:
    common_reward: bool = setting(
        True, "All agents learn from one reward. If False, each learns from its own and the team's."
    )
    reward_scalarisation: Literal["sum", "mean"] = setting(
        "sum", "How the agents' own rewards enter the common one."
    )

    def common(self, team: np.ndarray, agents: np.ndarray) -> np.ndarray:
        """``team + sum or mean of agents``: ``[..., 1]`` and ``[..., A]`` to ``[..., 1]``."""
        total = agents.sum(-1, keepdims=True)
        return team + (total if self.reward_scalarisation == "sum" else total / agents.shape[-1])

    def learned_from(self, team: np.ndarray, agents: np.ndarray) -> np.ndarray:
        """The batch's ``reward``: ``[..., 1]`` if common, else ``[..., A]``."""
        return self.common(team, agents) if self.common_reward else team + agents
