"""One team's play, unpadded, as runners hand it over."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(slots=True)
class Episode:
    """L steps in L + 1 rows: the last row holds only the final observation.

    Row t holds what was seen at step t, the action taken, and the reward and flags that followed.
    A *fragment* is a stretch of a longer episode: it may start from a remembered state, and may
    end neither terminated nor truncated.
    """

    rows: dict[str, np.ndarray]  # field -> [L + 1, ...]; under env_on_gpu, readings are tensors
    constants: dict[str, np.ndarray] = field(default_factory=dict)  # episode_const fields
    slot: int = 0
    start_state: Mapping[str, np.ndarray] | None = None  # the controller's; None at a true start

    def __len__(self) -> int:
        return len(next(iter(self.rows.values()))) - 1


@dataclass(slots=True)
class EpisodeSummary:
    """The numbers that are logged for a finished episode."""

    length: int
    common_return: float
    team_return: float
    agent_returns: np.ndarray  # [A]: each agent's own rewards, without the team's
    info: Mapping[str, float]
