"""The simplest way to write an environment: one team, one episode at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from marl.core.specs import EnvSpec
from marl.envs.contract import Actions, EnvSettings


@dataclass(slots=True)
class Observation:
    """What one team of A agents shows. Lists will do in place of arrays."""

    obs: ArrayLike | Mapping[str, ArrayLike]  # [A, ...]; with several sensors, by name
    state: ArrayLike | Mapping[str, ArrayLike] | None = None  # needed if the spec has a state
    avail_actions: ArrayLike | None = None  # [A, choices]; default: all allowed
    alive: ArrayLike | None = None  # [A]; default: everyone
    acts: ArrayLike | None = None  # [A]; default: whoever is alive


@dataclass(slots=True)
class Outcome:
    """What one step earned, and whether it was the last."""

    team_reward: float = 0.0
    rewards: ArrayLike | None = None  # [A]: each agent's own, beside the team's
    terminated: bool = False
    truncated: bool = False  # a time limit: the value of the last observation still counts
    info: Mapping[str, Any] = field(default_factory=dict)  # the last step's numbers are logged


class TeamEnv(ABC):
    """A plain environment for one team. A run makes ``batch_size_run`` copies of it."""

    Settings: type = EnvSettings
    spec: EnvSpec

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    @abstractmethod
    def reset(self, seed: int) -> Observation:
        """Begin an episode. For runs to repeat and resume, it must depend on ``seed`` alone."""

    @abstractmethod
    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        """Apply ``actions.discrete`` ``[A, branches]`` and ``actions.continuous`` ``[A, size]``."""

    def render(self) -> np.ndarray | None:
        """A picture, ``[height, width, 3]`` uint8, if one can be drawn."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release whatever the environment holds."""
