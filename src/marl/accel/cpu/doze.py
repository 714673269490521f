"""Waiting a moment for another thread, in naps too short for the core to be given up.

On a virtual machine, after a core has idled, it and the one that woke it often both run at half
speed, as if the host had put them on one real core. Unlike a spin, naps leave the core to anyone
who has work for it.
"""

import sys
import time
from collections.abc import Callable
from math import ceil, inf
from typing import Any

import numba
import numpy as np

from marl.core.compiled import compiled

DOZE_SECONDS = 0.02 if sys.platform == "linux" else 0.0  # after the latest news
NAP_MICROSECONDS = 20
LATE_MICROSECONDS = 50  # Linux ends a sleep so much later
_usleep: Any = numba.types.ExternalFunction("usleep", numba.int32(numba.uint32))


class News:
    """That something has changed. Threads must take turns to ``tell`` it."""

    def __init__(self) -> None:
        self._count, self._told_at = np.zeros(1, np.int64), -inf

    def tell(self) -> None:
        self._told_at = time.monotonic()
        self._count[0] += 1

    def doze_until(self, has_come: Callable[[], object]) -> None:
        """Or until there has been no news for a while. It takes Python's lock only on news."""
        while (left := self._told_at + DOZE_SECONDS - time.monotonic()) > 0:
            seen = self._count.item()
            if has_come():
                return
            _nap(self._count, seen, ceil(left * 1e6 / (NAP_MICROSECONDS + LATE_MICROSECONDS)))


@compiled()
def _nap(count: np.ndarray, seen: int, most: int) -> None:
    while most and count[0] == seen:
        _usleep(NAP_MICROSECONDS)
        most -= 1
