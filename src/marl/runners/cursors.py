"""Which row each slot of a recorder has reached."""

from typing import Any

import numpy as np

_ALL = slice(None)

Latest = tuple[tuple[Any, Any], int]
"""An index of some slots' latest rows into ``[slots, rows, ...]``, and the furthest of those."""


class Cursors:
    """Slots mostly move in lock-step, and are then indexed by a slice, which is quicker."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows  # [slots]; change it only through the methods
        self._common: int | None = None  # every slot's row, if known to be the same

    def move(self, slots: np.ndarray | slice, row: int) -> None:
        self.rows[slots], self._common = row, None

    def advance(self, slots: np.ndarray) -> Latest:
        """Each of these slots, of which none is named twice, goes on by a row."""
        if self._common is not None and len(slots) == len(self.rows):
            self._common += 1
            self.rows.fill(self._common)
        else:
            self.rows[slots] += 1
            some, *others = set(self.rows.tolist())
            self._common = None if others else some
        return self.latest(slots)

    def latest(self, slots: np.ndarray) -> Latest:
        if (row := self._common) is not None and len(slots) == len(self.rows):
            return (_ALL, row), row
        rows = self.rows[slots]
        return (slots, rows), max(rows.tolist(), default=0)
