"""The feed's interface. It is all that tells off-policy training from on-policy in the loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from math import inf, prod
from typing import NamedTuple

import numpy as np
import torch

from marl.core.clock import Clock
from marl.core.collection import Collected, Demand
from marl.core.memory import Need
from marl.core.scheme import Layout
from marl.core.stateful import State
from marl.learners.base import Learner, UpdateResult


class FeedContext(NamedTuple):
    learner: Learner
    layout: Layout
    device: torch.device
    rng: np.random.Generator
    t_max: float = inf  # no more steps than this will come

    def update_bytes(self, steps: float) -> float:
        """At least what an update on so many takes: the batch, and the networks' layers."""
        spec = self.learner.spec
        readings = sum(prod(sensor.shape) for sensor in spec.sensors)
        width = getattr(getattr(self.learner.mac, "agent", None), "n_features", 0)
        return steps * (self.layout.row_bytes + 4 * spec.n_agents * (readings + 6 * width))


class Feed(ABC):
    """Built as ``cls(settings, context)``."""

    @abstractmethod
    def demand(self) -> Demand:
        """What to collect next."""

    @abstractmethod
    def store(self, collected: Collected) -> list[str]:
        """Take in a round. Returns lines for the user."""

    @abstractmethod
    def updates(self, clock: Clock) -> Iterator[UpdateResult]:
        """Make the updates that are due. Any that the caller leaves stay due."""

    def needs(self, episode_steps: int) -> list[Need]:
        """The memory that it will take at the most, if episodes are that long."""
        return []

    def metrics(self) -> dict[str, float]:
        return {}

    def prefill(self) -> tuple[int, int] | None:
        """Steps stored and wanted, while random play is filling the buffer."""
        return None

    @abstractmethod
    def state_dict(self) -> State: ...

    @abstractmethod
    def load_state_dict(self, state: State) -> None: ...
