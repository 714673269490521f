"""Finding the few stored steps that led to a reward."""

import numpy as np

from marl.core.episode import Episode
from marl.core.stateful import State

LEAD_STEPS = 32  # before a reward, that count as leading to it


class Successes:
    """The items of a buffer that come shortly before a reward above their episode's median.

    Drawn uniformly, one rewarded step in thousands is lost in the error of all the others. Drawn
    more often than it happened, it makes the values hopeful, which draws a team to try it again.
    Penalties are left out: with them, a team that may score in either goal learns to shun the ball.
    """

    def __init__(self, window: int | None) -> None:
        self._window = window
        self._items = np.zeros(0, np.int64)  # in order

    def note(self, episode: Episode, first_item: int) -> None:
        rewards = episode.rows["reward"][:-1]
        rewarded = np.flatnonzero((rewards > np.median(rewards, 0)).any(1))
        if len(rewarded):
            leading = np.maximum(rewarded[:, None] - np.arange(LEAD_STEPS), 0)
            own = np.unique(leading // (self._window or len(episode)))
            self._items = np.concatenate([self._items, first_item + own])

    def draw(self, count: int, stored: range, rng: np.random.Generator) -> np.ndarray:
        """Up to ``count`` of those that are still ``stored``, without repeats."""
        self._items = self._items[self._items.searchsorted(stored.start) :]
        return rng.choice(self._items, min(count, len(self._items)), replace=False)

    def state_dict(self) -> State:
        return {"items": self._items}

    def load_state_dict(self, state: State) -> None:
        self._items = np.asarray(state["items"])
