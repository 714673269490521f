"""Two jobs at once, on two cores. The results are the same bits as on one.

Torch's own threads gain little on matrices this small, and spin while they wait. One sleeping
thread that takes a whole job costs nothing when the machine is busy.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

from marl.core.cores import given_cores

A = TypeVar("A")
B = TypeVar("B")

_allowed = False


def allow(allowed: bool) -> None:
    """For this process. ``OMP_NUM_THREADS=1`` is the common way to ask for one core, and holds."""
    global _allowed
    is_free = torch.get_num_threads() == 1 and given_cores() > 1
    _allowed = allowed and is_free and os.environ.get("OMP_NUM_THREADS") != "1"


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
