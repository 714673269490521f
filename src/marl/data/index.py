"""Where each stored episode's rows are, and which items it offers for sampling."""

from typing import NamedTuple

import numpy as np

from marl.core.stateful import State


class Located(NamedTuple):
    """For each of B items."""

    episode: np.ndarray  # its episode's number
    first_row: np.ndarray  # the number of that episode's first row
    length: np.ndarray  # that episode's steps
    position: np.ndarray  # which of that episode's items it is


class EpisodeIndex:
    """Episodes, rows and items are each numbered in the order of arrival, for ever.

    Episode e owns rows ``bounds[0, e]`` up to ``bounds[0, e + 1]``; ``bounds[1]`` is for items.
    """

    def __init__(self) -> None:
        self.first_episode = 0
        self._bounds = np.zeros((2, 16), np.int64)
        self._head = self._tail = 0  # the live columns, both included

    def __len__(self) -> int:
        return self._tail - self._head

    @property
    def rows(self) -> range:
        return range(self._bounds.item(0, self._head), self._bounds.item(0, self._tail))

    @property
    def items(self) -> range:
        return range(self._bounds.item(1, self._head), self._bounds.item(1, self._tail))

    def append(self, n_rows: int, n_items: int) -> None:
        if self._tail + 1 == self._bounds.shape[1]:
            self._adopt(self._live())
        for row, count in enumerate((n_rows, n_items)):
            self._bounds[row, self._tail + 1] = self._bounds.item(row, self._tail) + count
        self._tail += 1

    def drop_oldest(self) -> None:
        self._head += 1
        self.first_episode += 1

    def locate(self, items: np.ndarray) -> Located:
        rows, first_items = self._live()
        at = np.searchsorted(first_items, items, side="right") - 1
        length = rows[at + 1] - rows[at] - 1
        return Located(at + self.first_episode, rows[at], length, items - first_items[at])

    def recount_items(self, n_items: np.ndarray) -> None:
        """Give the episodes ``n_items`` each, as when the window's length has changed."""
        self._live()[1, 1:] = self.items.start + np.cumsum(n_items)

    def lengths(self) -> np.ndarray:
        return np.diff(self._live()[0]) - 1

    def state_dict(self) -> State:
        return {"first_episode": self.first_episode, "bounds": self._live()}

    def load_state_dict(self, state: State) -> None:
        self.first_episode = state["first_episode"]
        self._adopt(np.asarray(state["bounds"]))

    def _live(self) -> np.ndarray:
        return self._bounds[:, self._head : self._tail + 1]

    def _adopt(self, live: np.ndarray) -> None:
        self._bounds = np.concatenate([live, np.zeros_like(live)], axis=1)
        self._head, self._tail = 0, live.shape[1] - 1
