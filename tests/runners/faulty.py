"""An environment that goes wrong at random, and what the tests of supervision need around it."""

import ctypes
import faulthandler
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from marl import ActionSpec, EnvSettings, EnvSpec, Observation, Outcome, Sensor, TeamEnv
from tests.waiting import eventually, gone

FAULTY = "env=tests.runners.faulty:Faulty"
LENGTH = 4
LEARN = "config=qmix use_rnn=False lr=0.005 batch_size=16 epsilon_anneal_time=1000 gamma=0.5"


@dataclass(frozen=True)
class FaultySettings(EnvSettings):
    faults: tuple[str, ...] = ()  # raise, hang, freeze, segfault
    chance: float = 0.0  # of a fault in an episode; its seed decides, and decides which
    once: bool = False  # each kind strikes only once in a run, in the order given
    only_in: str = ""  # faults strike only in processes whose name starts with this
    litter: bool = False  # leak memory, and start children that are never ended
    sleep: float = 0.0  # seconds a step
    folder: str = ""  # where it leaves a file for each process and each fault


class Faulty(TeamEnv):
    """Two agents must each repeat a cue at each of four steps. The best return is 1, chance ⅓.

    The state holds the episode's seed, the step and the parameter ``level``.
    """

    Settings = FaultySettings

    def __init__(self, settings):
        super().__init__(settings)
        self.spec = EnvSpec(2, (Sensor("obs", (3,)),), ActionSpec((3,)), (Sensor("state", (4,)),))
        self.leaked, self.level = [], 0.0
        self.note(f"pid-{os.getpid()}")
        self.note(f"host-{socket.gethostname()}-{os.getpid()}")
        if settings.litter:
            sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(900)"]
            self.note(f"pid-{subprocess.Popen(sleeper).pid}")

    def set_parameters(self, parameters):
        self.level = parameters["level"]

    def reset(self, seed):
        self.seed, self.t, self.rng = seed, 0, np.random.default_rng(seed)
        strikes = self.rng.random() < self.settings.chance
        here = multiprocessing.current_process().name.startswith(self.settings.only_in)
        faults = self.settings.faults
        self.fault = faults[seed % len(faults)] if strikes and here else None
        if self.settings.litter:
            self.leaked.append(b"x" * 100_000)
        return self.observe()

    def step(self, actions):
        time.sleep(self.settings.sleep)
        self.t += 1
        if self.fault and self.t == 2 and self.settings.once:
            to_come = self.settings.faults[len(noted(self.settings.folder, "fault")) :]
            self.fault = to_come[0] if to_come else None
        if self.fault and self.t == 2:
            self.note(f"fault-{self.fault}-{self.seed}")
            match self.fault:
                case "raise":
                    raise RuntimeError("the simulator fell over")
                case "hang":
                    time.sleep(900)
                case "freeze":  # in native code that keeps the GIL and ignores SIGTERM
                    signal.signal(signal.SIGTERM, signal.SIG_IGN)
                    ctypes.PyDLL(None).sleep(900)
                case "segfault":
                    faulthandler._sigsegv()
        reward = (actions.discrete[:, 0] == self.cues).mean() / LENGTH
        return self.observe(), Outcome(reward, terminated=self.t == LENGTH)

    def observe(self):
        self.cues = self.rng.integers(3, size=2)
        state = [self.seed // 2**16 / 2**16, self.seed % 2**16 / 2**16, self.t / LENGTH, self.level]
        return Observation({"obs": np.eye(3)[self.cues]}, {"state": np.array(state)})

    def note(self, name):
        if self.settings.folder:
            Path(self.settings.folder, name).touch()


def seed_of(episode):
    """Fails unless the episode is one whole one."""
    state = episode.rows["state"]
    assert (state[:, 2] * LENGTH).tolist() == list(range(LENGTH + 1))
    assert (state[:, :2] == state[0, :2]).all() and episode.rows["terminated"][-2]
    return int(state[0, 0] * 2**16) * 2**16 + int(state[0, 1] * 2**16)


def noted(folder, kind):
    return [path.name.split("-", 1)[1] for path in Path(folder).glob(f"{kind}-*")]


def assert_nothing_left(folder):
    pids = [pid for pid in noted(folder, "pid") if int(pid) != os.getpid()]
    assert pids
    eventually(lambda: all(map(gone, pids)), 60)
