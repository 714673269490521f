"""Two jobs at once, on two cores. The results are the same bits as on one.

Torch's own threads gain little on matrices this small, and spin while they wait. One sleeping
thread that takes a whole job costs nothing when the machine is busy.
"""

import os
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch

from marl.core.cores import given_cores

A = TypeVar("A")
B = TypeVar("B")

TRIAL_CALLS = 3  # the first ones also load kernels
WORTHWHILE_SECONDS = 1e-3  # below this, passing Python's lock to and fro costs more than it gains

_allowed = False


def allow(allowed: bool) -> None:
    """For this process. ``OMP_NUM_THREADS=1`` is the common way to ask for one core, and holds."""
    global _allowed
    _allowed = allowed and given_cores() > 1 and os.environ.get("OMP_NUM_THREADS") != "1"


def both(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """Neither may write what the other reads. With no core free they run in turn."""
    if not _allowed:
        return first(), second()
    job = _board.post(second)
    try:
        one = first()
    finally:
        _board.work_until(job)
    if job.error:
        raise job.error
    return one, job.result


class _Job:
    def __init__(self, call: Callable[[], Any]) -> None:
        self.call, self.has_grad = call, torch.is_grad_enabled()  # each thread has its own mode
        self.result: Any = None
        self.error: BaseException | None = None
        self.done = False


class _Board:
    """Jobs for whichever thread is free, so a short job's thread takes halves of a long one."""

    def __init__(self) -> None:
        self._jobs: list[_Job] = []
        self._lock = threading.RLock()  # Ctrl-C inside a condition's own `with` could leave it held
        self._changed = threading.Condition(self._lock)
        self._pool = ThreadPoolExecutor(1, "second_core")  # Python waits for its job on exit

    def post(self, call: Callable[[], Any]) -> _Job:
        job = _Job(call)
        with self._lock:
            self._jobs.append(job)
            self._changed.notify_all()
        self._pool.submit(self._work_on_oldest)  # given the job, it would keep its arrays alive
        return job

    def work_until(self, awaited: _Job) -> None:
        while not awaited.done:
            with self._lock:
                self._changed.wait_for(lambda: self._jobs or awaited.done)
                others = [] if awaited.done else self._jobs
                job = others[0] if others and awaited not in others else awaited
            self._work(job)

    def _work_on_oldest(self) -> None:
        for job in self._jobs[:1]:
            self._work(job)

    def _work(self, job: _Job) -> None:
        """Unless another thread has taken it."""
        is_mine = False
        try:
            with self._lock:
                if is_mine := job in self._jobs:
                    self._jobs.remove(job)
            if is_mine:
                with torch.set_grad_enabled(job.has_grad):
                    job.result = job.call()
        except BaseException as error:  # Ctrl-C too: whoever posted the job raises it again
            if not is_mine:
                raise
            job.error = error
        finally:
            if is_mine:
                with self._lock:
                    job.done = True
                    self._changed.notify_all()


_board = _Board()
if hasattr(os, "register_at_fork"):  # a forked child has the board, but not its thread
    os.register_at_fork(after_in_child=lambda: globals().update(_board=_Board()))


class Pair:
    """``both`` for jobs that recur and may run a user's networks.

    It runs them in turn at first, and goes on so if they are short, or if they draw from a
    global generator, where the order would matter.
    """

    not_saved = "*"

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
