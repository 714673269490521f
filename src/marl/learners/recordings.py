"""Recorded play to learn from."""

from functools import cached_property
from pathlib import Path

import numpy as np

from marl.core.episode import Episode
from marl.core.errors import ConfigError
from marl.core.paths import shown
from marl.core.rewards import RewardSettings
from marl.core.scheme import team_layout
from marl.core.specs import EnvSpec
from marl.core.words import counted


class Recordings:
    """The files are read when first needed, which only training does. No checkpoint holds them."""

    not_saved = "*"

    def __init__(self, path: Path, spec: EnvSpec, rewards: RewardSettings) -> None:
        self.path, self._spec, self._rewards = path, spec, rewards
        self.layout = team_layout(spec, rewards.common_reward)

    @cached_property
    def episodes(self) -> list[Episode]:
        from marl.unity.demos import read_episodes  # other runs need not load protobuf

        episodes = read_episodes(self.path, self._spec, self._rewards)
        if not any(episode.rows["acts"][:-1].any() for episode in episodes):
            raise ConfigError(f"The recordings {self.path} hold no decision to learn from.")
        return episodes

    @property
    def lack_teammates(self) -> bool:
        """Whether they show one agent of several, as all of Unity's own recordings do."""
        seats = [np.count_nonzero(episode.rows["alive"].any(0)) for episode in self.episodes]
        return self._spec.n_agents > 1 and min(seats) == 1

    def __str__(self) -> str:
        episodes, steps = len(self.episodes), sum(map(len, self.episodes))
        return f"{shown(self.path)} ({counted(episodes, 'episode')}, {counted(steps, 'step')})"
