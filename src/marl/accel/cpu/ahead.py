"""Compiling on another core, while a first run imports torch and compiles the rest.

As a program, it calls the kernels that nearly every update needs, which puts them in numba's
cache. A run that gets to one of them first compiles it itself, so nothing depends on this.
"""

import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
import numpy as np
from filelock import FileLock

from marl.core.compiled import cache_folder
from marl.core.cores import asked_threads, given_cores
from marl.core.garbage import uncollected


@cache
def start() -> None:
    """Unless the work has been done, no core is spare, or there is no cache to leave it in."""
    if min(given_cores(), asked_threads()) > 1 and (mark := _mark()) and not mark.exists():
        _launch()


def load() -> None:
    """Take those kernels from the cache, if they are in it."""
    if (mark := _mark()) and mark.exists():
        rehearse()


def _launch() -> None:
    """It is never ended, as a cache that is cut off while it is written may hold old code."""
    command, quiet = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
    helper = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
    threading.Thread(target=helper.wait, daemon=True).start()


def rehearse() -> None:
    """A small recurrent agent goes forward and back, and then QMIX's mixer.

    That is about half of all the compiling.
    """
    from marl.accel.cpu.agent_passes import agent_forward  # importing it compiles, too
    from marl.accel.cpu.qmix_pass import QMixPass

    def zeros(*shape: int) -> np.ndarray:
        return np.zeros(shape, np.float32)

    layer, gru = [zeros(2, 2), zeros(2)], [zeros(6, 2), zeros(6, 2), zeros(6), zeros(6)]
    x, hidden, everyone = zeros(2, 2, 2, 2), zeros(2, 2, 2), np.ones((2, 2, 2), bool)
    agent, outputs = agent_forward(layer + gru + layer, True, x, everyone, hidden, everyone)
    agent.backward(outputs, None)
    mixer = QMixPass(layer * 6 + [zeros(1, 2), zeros(1)], (True, False, False))
    mixer.backward(*mixer.forward(zeros(2, 2, 1), hidden, np.ones((2, 2, 1), bool)))


def _mark() -> Path | None:
    """A file beside the cache, which is there once this version of the kernels is in it."""
    folder = cache_folder(rehearse)
    edited = max(file.stat().st_mtime_ns for file in Path(__file__).parent.glob("*.py"))
    version = f"{edited}-{numba.__version__}-{sys.implementation.cache_tag}"
    return Path(folder, f"rehearsed-{version}") if folder else None


if __name__ == "__main__" and (mark := _mark()):
    # Of runs that start together, one has a helper.
    with suppress(TimeoutError), FileLock(mark.with_name("rehearsing"), timeout=0), uncollected():
        rehearse()
        mark.touch()
