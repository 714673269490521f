"""An environment that ruins its own worker, once in each life. It imports no torch."""

import ctypes
import faulthandler
import gc
import os
import random
import signal
import socket
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection

import numpy as np
import psutil

from benchmarks.faults.ledger import Ledger
from marl import Actions, ActionSpec, EnvSettings, EnvSpec, Observation, Outcome, Sensor, TeamEnv

LONGEST_FUSE = 20  # ticks
FROM_OUTSIDE = "killed while idle"
# In each hundred faults. Those that take seconds to notice are the rarer ones.
SHARES = {
    "exception in a step": 15,
    "exception in a reset": 10,
    "killed in a step": 15,
    FROM_OUTSIDE: 10,
    "segfault": 10,
    "hang": 14,
    "freeze": 1,
    "connection dropped": 14,
    "connection dropped in mid-reply": 10,
    "connection dropped, then a hang": 1,
}
_ORDER = random.Random(0).sample(list(SHARES), 100, counts=list(SHARES.values()))


def next_fault(ledger: Ledger, n_faults: int) -> str | None:
    done = ledger.n_faults
    return _ORDER[done % len(_ORDER)] if done < n_faults else None


def life_of(process: psutil.Process) -> str:
    return f"{process.pid} {process.create_time()}"  # ids alone come round again


def length_of(seed: int) -> int:
    return 2 + seed % 5


@dataclass(frozen=True)
class SaboteurSettings(EnvSettings):
    folder: str = ""
    n_faults: int = 0
    start_method: str = "spawn"


class Saboteur(TeamEnv):
    """The state names the episode and counts its steps."""

    Settings = SaboteurSettings
    spec = EnvSpec(2, (Sensor("obs", (1,)),), ActionSpec((3,)), (Sensor("state", (3,)),))
    struck = False  # shared by the copies in a process

    def __init__(self, settings: SaboteurSettings) -> None:
        super().__init__(settings)
        self._ledger, self._life = Ledger(settings.folder), life_of(psutil.Process())
        self._tick = 0
        self._fuse = random.Random(self._ledger.n_faults).randint(1, LONGEST_FUSE)

    def reset(self, seed: int) -> Observation:
        self._maybe_fail(in_reset=True)
        self._seed, self._t = seed, 0
        return self._show()

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        self._tick += 1
        self._maybe_fail(in_reset=False)
        self._t += 1
        over = self._t == length_of(self._seed)
        if over:
            self._ledger.write("ended", self._seed, self._life, self._tick)
        return self._show(), Outcome(1.0, terminated=over, info={"seed": self._seed})

    def _show(self) -> Observation:
        state = np.array([*divmod(self._seed, 2**16), self._t]) / 2**16
        return Observation({"obs": np.ones((2, 1))}, {"state": state})

    def _maybe_fail(self, in_reset: bool) -> None:
        # The seed picks the copy, so that others have sometimes taken this step already.
        if self._tick < self._fuse or self._seed % 2 or Saboteur.struck:
            return
        kind = next_fault(self._ledger, self.settings.n_faults)
        if kind not in (None, FROM_OUTSIDE) and in_reset == (kind == "exception in a reset"):
            Saboteur.struck = True
            self._ledger.write_fault(kind, self._life, self._tick)
            _strike(kind)


def _strike(kind: str) -> None:
    if kind.startswith("exception"):
        raise RuntimeError("the simulator fell over")
    if kind.startswith("connection"):
        pipe = next(
            o for o in gc.get_objects() if type(o) is Connection and o.readable and o.writable
        )
        with socket.socket(fileno=os.dup(pipe.fileno())) as line:
            if kind.endswith("mid-reply"):
                line.sendall((100).to_bytes(4) + b"the first of a hundred bytes")
            line.shutdown(socket.SHUT_RDWR)
    if kind.endswith("hang"):
        time.sleep(900)
    if kind == "freeze":  # in native code that keeps the GIL and ignores SIGTERM
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        ctypes.PyDLL(None).sleep(900)
    if kind == "segfault":
        faulthandler._sigsegv()
    if kind == "killed in a step":
        os.kill(os.getpid(), signal.SIGKILL)
