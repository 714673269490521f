"""Two jobs at once, on two cores. The results are the same bits as on one.

Torch's own threads gain little on matrices this small, and spin while they wait. One sleeping
thread that takes a whole job costs nothing when the machine is busy.
"""

import os
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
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
    return one, job.outcome.result()


class _Job:
    def __init__(self, call: Callable[[], Any]) -> None:
        self._call, self._has_grad = call, torch.is_grad_enabled()  # each thread has its own mode
        self.outcome: Future[Any] = Future()

    def run(self) -> None:
        try:
            with torch.set_grad_enabled(self._has_grad):
                self.outcome.set_result(self._call())
        except BaseException as error:  # raised again by whoever posted the job
            self.outcome.set_exception(error)


class _Board:
    """Jobs for whichever thread is free, so a short job's thread takes halves of a long one."""

    def __init__(self) -> None:
        self._jobs: list[_Job] = []
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work_for_ever, name="second_core", daemon=True)

    def post(self, call: Callable[[], Any]) -> _Job:
        job = _Job(call)
        with self._changed:
            if self._thread.ident is None:
                self._thread.start()
            self._jobs.append(job)
            self._changed.notify_all()
        return job

    def work_until(self, awaited: _Job) -> None:
        while self._work_once(awaited):
            pass

    def _work_for_ever(self) -> None:
        self.work_until(_Job(int))  # which is never posted

    def _work_once(self, awaited: _Job) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or awaited.outcome.done())
            if awaited.outcome.done():
                return False
            job = self._jobs.pop(self._jobs.index(awaited) if awaited in self._jobs else 0)
        job.run()
        with self._changed:
            self._changed.notify_all()
        return True


_board = _Board()
if hasattr(os, "register_at_fork"):  # a forked child has the board, but not its thread
    os.register_at_fork(after_in_child=lambda: globals().update(_board=_Board()))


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
