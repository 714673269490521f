"""Two jobs at once, on two cores. The results are the same bits as on one.

Torch's own threads gain little on matrices this small, and spin while they wait. One sleeping
thread that takes a whole job costs nothing when the machine is busy.
"""

import os
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np
import torch

from marl.core.cores import given_cores

A = TypeVar("A")
B = TypeVar("B")

TRIAL_CALLS = 3  # the first ones also load kernels
WORTHWHILE_SECONDS = 1e-3  # below this, passing Python's lock to and fro costs more than it gains

_pool = ThreadPoolExecutor(1, "second_core")
_free = threading.Lock()
_allowed = False


def allow(allowed: bool) -> None:
    """For this process. ``OMP_NUM_THREADS=1`` is the common way to ask for one core, and holds."""
    global _allowed
    _allowed = allowed and given_cores() > 1 and os.environ.get("OMP_NUM_THREADS") != "1"


if hasattr(os, "register_at_fork"):  # a forked child has the pool, but not its thread
    os.register_at_fork(after_in_child=lambda: _free.acquire(blocking=False))


def both(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """Neither may write what the other reads. With no core free they run in turn."""
    if not (_allowed and _free.acquire(blocking=False)):
        return first(), second()
    try:
        other = _pool.submit(_in_grad_mode, torch.is_grad_enabled(), second)
        try:
            return first(), other.result()
        finally:
            wait([other])
    finally:
        _free.release()


class Pair:
    """``both`` for jobs that recur and may run a user's networks.

    It runs them in turn at first, and goes on so if they are short, or if they draw from a
    global generator, where the order would matter.
    """

    def __init__(self) -> None:
        self._calls = 0
        self._draws = self._long = False

    def __call__(self, first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
        self._calls += 1
        if self._calls > TRIAL_CALLS:
            return both(first, second) if self._long and not self._draws else (first(), second())
        generators, start = _generators(), time.perf_counter()
        one, middle = first(), time.perf_counter()
        two, end = second(), time.perf_counter()
        self._long = min(middle - start, end - middle) > WORTHWHILE_SECONDS
        self._draws |= generators != _generators()
        return one, two


def _generators() -> tuple[object, ...]:
    _, key, *position = np.random.get_state()  # noqa: NPY002
    return torch.get_rng_state().tolist(), random.getstate(), np.asarray(key).tolist(), position


def _in_grad_mode(enabled: bool, job: Callable[[], B]) -> B:
    with torch.set_grad_enabled(enabled):  # each thread has its own
        return job()
