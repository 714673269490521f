"""Jobs at once, on several cores. The results are the same bits as on one.

Torch's own threads gain little on matrices this small, and spin while they wait. These take whole
jobs and sleep between them, so they cost next to nothing when the machine is busy.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

import torch

from marl.accel.cpu.doze import News
from marl.core.cores import asked_threads, given_cores

T = TypeVar("T")
MOST_CORES = 8  # between kernels each thread needs Python's lock


def allow(allowed: bool) -> None:
    """For this process. Where torch has threads of its own, they take the place of these."""
    global _board
    is_free = allowed and torch.get_num_threads() == 1
    n_spare = min(given_cores(), asked_threads(), MOST_CORES) - 1 if is_free else 0
    if n_spare != _board.n_spare:
        _board = _Board(n_spare)


def together(*calls: Callable[[], T]) -> list[T]:
    """None may write what another reads. With no core free they run in turn."""
    board = _board
    if not board.n_spare or len(calls) == 1:
        return [call() for call in calls]
    jobs = [*map(_Job, calls[1:])]
    with ExitStack() as ending:
        board.post(jobs)
        for job in jobs:
            ending.callback(board.work_until, job)
        first = calls[0]()
    for job in jobs:
        if job.error:
            raise job.error
    return [first, *[job.result for job in jobs]]


class _Job:
    def __init__(self, call: Callable[[], Any]) -> None:
        self.call, self.has_grad = call, torch.is_grad_enabled()  # each thread has its own mode
        self.result: Any = None
        self.error: BaseException | None = None
        self.done = False


class _Board:
    """Jobs for whichever thread is free, so a short job's thread takes shares of a long one."""

    def __init__(self, n_spare: int) -> None:
        self.n_spare, self._n_serving = n_spare, 0
        self._jobs: list[_Job] = []
        self._lock = threading.RLock()  # Ctrl-C inside a condition's own `with` could leave it held
        self._changed = threading.Condition(self._lock)
        self._news = News()
        # Python waits for it on exit. Asking torch for its threads gives a new one that limit.
        self._pool = ThreadPoolExecutor(n_spare or 1, "spare_core", torch.get_num_threads)

    def post(self, jobs: list[_Job]) -> None:
        with self._lock:
            self._jobs += jobs
            self._tell()
            for _ in jobs[: self.n_spare - self._n_serving]:
                self._pool.submit(self._serve)
                self._n_serving += 1

    def work_until(self, awaited: _Job) -> None:
        while not awaited.done:
            self._news.doze_until(lambda: self._jobs or awaited.done)
            with self._lock:
                self._changed.wait_for(lambda: self._jobs or awaited.done)
                others = [] if awaited.done else self._jobs
                job = others[0] if others and awaited not in others else awaited
            self._work(job)

    def _serve(self) -> None:
        """A spare thread takes the oldest job, until none has come for a while."""
        while True:
            while oldest := self._jobs[:1]:
                self._work(oldest.pop())
            self._news.doze_until(lambda: self._jobs)
            with self._lock:
                if not self._jobs:
                    self._n_serving -= 1
                    return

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
                    self._tell()

    def _tell(self) -> None:
        self._changed.notify_all()
        self._news.tell()


_board = _Board(0)
if hasattr(os, "register_at_fork"):  # a forked child has the board, but not its threads
    os.register_at_fork(after_in_child=lambda: globals().update(_board=_Board(_board.n_spare)))
