"""A trial's process, from outside and from within."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from filelock import Timeout

from marl.checkpoints.checkpoint import Checkpoint
from marl.processes.guard import Family
from marl.sweeps.trial import TrialFolder

TRIAL_FLAG = "--run-trial"
EXIT_TAKEN = 75  # another process has this trial: try again later
LOCK_SECONDS = 1.0  # a sweep that only looks holds the lock for a moment
ECHO_SECONDS = 2.0
SAVE_SECONDS = 120.0
WATCH_SECONDS = 0.25
_THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "NUMBA")

Train = Callable[[list[str]], int]
"""Takes a command's words, from ``with`` on, and returns an exit status."""


class Child(Protocol):
    pid: int

    def poll(self) -> int | None: ...

    def terminate(self) -> None: ...


def variables_for(n_threads: int) -> dict[str, str]:
    """Of a trial's environment. Libraries read them as they are imported."""
    threads = {f"{name}_NUM_THREADS": str(n_threads) for name in _THREAD_VARIABLES}
    return threads | {"PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}


@dataclass(frozen=True)
class Launch:
    """All that another machine needs to start a trial as this one would."""

    folder: TrialFolder
    n_threads: int
    directory: Path  # the sweep's working directory
    script_folder: str = sys.path[0]  # as at the start: importing Ray puts its own folder first

    @property
    def variables(self) -> dict[str, str]:
        return variables_for(self.n_threads)

    def start(self) -> "subprocess.Popen[bytes]":
        modules = os.pathsep.join(filter(None, [self.script_folder, os.getenv("PYTHONPATH")]))
        words = ["-P", "-m", "marl", "sweep", TRIAL_FLAG, str(self.folder.path), str(os.getpid())]
        with self.folder.log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, *words],
                cwd=self.directory,
                env={**os.environ, **self.variables, "PYTHONPATH": modules},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )


def stop(processes: Sequence[Child]) -> None:
    """Have trials save and end. They are killed if they take too long, or at another Ctrl-C."""

    def wait(seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while any(process.poll() is None for process in processes) and time.monotonic() < deadline:
            time.sleep(0.01)

    try:
        # A terminal and Slurm signal the trials too, and a second signal would hurry them.
        wait(ECHO_SECONDS)
        for process in processes if sys.platform != "win32" else ():  # there it would kill
            process.terminate()
        wait(SAVE_SECONDS)
    finally:
        for process in processes:
            if process.poll() is None:
                Family(process.pid).end()
        wait(math.inf)


def run_trial(folder: TrialFolder, owner: int, train: Train) -> int:
    """Inside the process: start or resume the trial, for as long as process ``owner`` lives."""
    if sys.platform != "win32":  # Ray's workers hand it on blocked
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    threading.Thread(target=_follow, args=(owner,), daemon=True).start()
    try:
        held = folder.lock().acquire(timeout=LOCK_SECONDS)
    except Timeout:
        return EXIT_TAKEN
    with held:
        if folder.is_finished():
            return 0
        # As both presets, so that no shipped one can add to what was checked.
        words = ["with", f"config={folder.settings}", f"env={folder.settings}"]
        for latest in folder.checkpoints()[-1:]:
            words += [f"checkpoint_path={latest}", "load_step=0"]
            words += ["init_from=null", "critic_from=null"]
        status = train(words)
        for earlier in folder.checkpoints()[:-1]:  # as in one run, only the latest keeps the buffer
            Checkpoint.at(earlier).file("experience").unlink(missing_ok=True)
        return status


def _follow(owner: int) -> None:
    Family(owner).wait(math.inf, WATCH_SECONDS)
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGTERM)  # this also wakes a main thread that is blocked
    time.sleep(SAVE_SECONDS)
    os._exit(1)  # workers and players end with their run
