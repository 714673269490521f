"""What the loop asks of a runner, and what it gets back."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from marl.core.episode import Episode, EpisodeSummary


class Demand(NamedTuple):
    """Play until this many episodes have ended or this many steps are taken."""

    episodes: float = 1
    steps: float = inf
    cut: bool = False  # then hand over open episodes too, as fragments
    random: bool = False  # play uniformly among the available actions
    fragment: int | None = None  # on the way, hand over any open stretch of this many steps


@dataclass
class Collected:
    """One round. A runner may return before the demand is met, so that the loop stays lively."""

    episodes: list[Episode] = field(default_factory=list)
    summaries: list[EpisodeSummary] = field(default_factory=list)  # of the episodes that ended
    steps: int = 0
    agent_steps: int = 0
    metrics: dict[str, float] = field(default_factory=dict)  # about the runner itself
    totals: dict[str, float] = field(default_factory=dict)  # its running counts: not averaged

    def meets(self, demand: Demand) -> bool:
        return len(self.summaries) >= demand.episodes or self.steps >= demand.steps
