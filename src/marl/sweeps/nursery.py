"""Trials that share one start-up: a process does the imports, and each trial is a fork of it.

It is a new process, since ours may have threads or a GPU, which no fork survives. It never trains,
and runs none of the user's code, so each trial begins as if it were alone.
"""

import atexit
import ctypes
import json
import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from marl.core.checksums import our_files
from marl.core.garbage import spare_last_collections
from marl.processes import spawning
from marl.sweeps import process, warm_up
from marl.sweeps.process import Launch, Train
from marl.sweeps.trial import TrialFolder

FORKS = sys.platform == "linux"  # elsewhere a nursery becomes its first trial
LOOK_SECONDS = 0.05
_STOPS = (signal.SIGINT, signal.SIGTERM)


class Nursery:
    """The sweep's side. ``train`` is pickled, and only the trials open it."""

    def __init__(self, n_threads: int, train: bytes) -> None:
        self._n_threads, self._code, self._forks = n_threads, _edit_times(), FORKS
        self._pipe, far_end = multiprocessing.Pipe()
        self._n_started = 0
        self._endings: dict[int, int] = {}
        serve = partial(_serve, os.getpid(), train, self._forks)
        with far_end:
            self._process = spawning.start_anew(serve, process.variables_for(n_threads), far_end)
        assert self._process.pid is not None
        self.pid = self._process.pid

    def suits(self, launch: Launch) -> bool:
        """Not after an edit of marl: a trial must run the code that its record names."""
        is_open = self._forks and not self._pipe.closed and self.poll() is None
        return is_open and (launch.n_threads, _edit_times()) == (self._n_threads, self._code)

    def start(self, folder: TrialFolder, variables: Mapping[str, str]) -> Callable[[], int | None]:
        """Returns what tells the trial's exit status, once it has one."""
        self._n_started = number = self._n_started + 1
        with suppress(OSError):  # if the nursery has died, its status is the trial's
            self._pipe.send_bytes(json.dumps([number, str(folder.path), variables]).encode())
        return partial(self._status_of, number)

    def hang_up(self) -> None:
        """Have it stop its trials and end, without waiting."""
        with suppress(OSError):
            self._pipe.send_bytes(b"null")  # closing would not do if a fork of ours holds the pipe
        self._pipe.close()
        if not self._n_started:  # it has nothing to save, and may still be importing
            self._process.kill()

    def poll(self) -> int | None:
        return self._process.exitcode

    def terminate(self) -> None:
        self._process.terminate()

    def _status_of(self, number: int) -> int | None:
        own = self.poll()  # first, so that no last word can come after the reading
        with suppress(EOFError, OSError):
            while self._pipe.poll():
                self._endings.update([json.loads(self._pipe.recv_bytes())])
        return self._endings.get(number, own)


@contextmanager
def started_early(train: Train) -> Iterator[list[Nursery]]:
    """A nursery for trials of one thread, which imports torch while we do so to check them."""
    early = [Nursery(1, spawning.pickled(train))] if FORKS else []
    try:
        yield early
    finally:
        for nursery in early:
            nursery.hang_up()


def _edit_times() -> dict[str, int]:
    times = {}
    for name, file in our_files().items():
        with suppress(OSError):
            times[name] = file.stat().st_mtime_ns
    return times


class _Fork:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._status: int | None = None

    def poll(self) -> int | None:
        if self._status is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self._status = os.waitstatus_to_exitcode(ended[1])
        return self._status

    def terminate(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGTERM)


def _serve(owner: int, recipe: bytes, forks: bool, pipe: Connection) -> None:
    _write_to(Path(os.devnull))
    if forks:
        warm_up.prepare()
        nursery = os.getpid()
        order, owner = _fork_on_request(pipe, owner), nursery
        warm_up.reseed()
    else:
        order = json.loads(pipe.recv_bytes())
    pipe.close()
    _, path, variables = order
    os.environ.update(variables)
    folder = TrialFolder(Path(path))
    _write_to(folder.log)
    status = None
    try:
        train: Train = pickle.loads(recipe)  # an argument of spawn, which pickles them all
        sys.exit(status := process.run_trial(folder, owner, train))
    finally:
        if forks:
            atexit.register(_leave, status)


def _leave(status: int | None) -> None:
    """To tear torch down, a fork would first copy all that it shares: a third of a second."""
    if spare_last_collections() and status is not None:
        atexit.unregister(_leave)
        atexit._run_exitfuncs()  # the others, as the last to be registered runs first
        sys.stdout.flush()
        sys.stderr.flush()
        ctypes.CDLL(None).fflush(None)  # what a simulator in C has printed
        os._exit(status)


def _fork_on_request(pipe: Connection, owner: int) -> list[Any]:
    """Returns only in each fork, with its order."""
    # A terminal and Slurm signal us too, but the trials need their parent while they save.
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in _STOPS}
    running: dict[int, _Fork] = {}
    with suppress(EOFError, ConnectionError):
        while os.getppid() == owner:
            for number, fork in list(running.items()):
                if (status := fork.poll()) is not None:
                    del running[number]
                    pipe.send_bytes(json.dumps([number, status]).encode())
            if not pipe.poll(LOOK_SECONDS):
                continue
            if not (order := json.loads(pipe.recv_bytes())):
                break
            _write_to(TrialFolder(Path(order[1])).log)  # if the fork fails, its trial says why
            if not (pid := os.fork()):
                for stop, handler in handlers.items():
                    signal.signal(stop, handler)
                return list(order)
            running[order[0]] = _Fork(pid)
    process.stop(list(running.values()))
    os._exit(0)  # it has nothing to put away, and tearing torch down takes half a second


def _write_to(log: Path) -> None:
    with log.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    sys.stdout, sys.stderr = (
        open(descriptor, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        for descriptor in (1, 2)
    )
