"""How time and memory grow with the work, and whether memory stays flat.

    python benchmarks/scale.py            # ten times the agents, episode length and buffer
    python benchmarks/scale.py flat 20    # memory over that many minutes of training

Time is this process's CPU time, on one core.
"""

import io
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import numpy as np
import psutil
from training import peak_bytes

from marl import Actions, ActionSpec, Clock, EnvSettings, EnvSpec, Sensor
from marl.cli import main
from marl.config import resolve
from marl.envs.contract import EnvContext, View
from marl.envs.lockstep import LockstepEnvironment, Outcomes
from marl.experiment.build import build

UPDATES = 20
BASE = {"env_args.n_agents": 3, "env_args.length": 25, "buffer_size": 500}


@dataclass(frozen=True)
class NoiseSettings(EnvSettings):
    n_agents: int = 3
    length: int = 25


class Noise(LockstepEnvironment):
    """Each agent sees 32 numbers, however many agents there are; the state is all of them."""

    Settings = NoiseSettings

    def __init__(self, settings: NoiseSettings, context: EnvContext) -> None:
        spec = EnvSpec(settings.n_agents, (Sensor("obs", (32,)),), ActionSpec((5,)))
        super().__init__(spec, context.n_copies)
        self.length, self.t, self.rng = settings.length, 0, np.random.default_rng(0)

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        self.t = 0

    def advance(self, actions: Actions) -> Outcomes:
        self.t += 1
        rewards, over = actions.discrete[..., 0].astype("f"), self.t == self.length
        return Outcomes(rewards, rewards[:, 0], self._nowhere | over, self._nowhere)

    def observe(self, slots: np.ndarray) -> View:
        team = len(slots), self.spec.n_agents
        masks = {"alive": team, "acts": team, "avail_actions": (*team, 5)}
        view = {name: np.ones(shape, bool) for name, shape in masks.items()}
        return view | {"obs": self.rng.random((*team, 32), np.float32)}


def costs(sizes: dict[str, int]) -> tuple[float, float]:
    """Seconds to collect and train on an episode, and bytes gained, once the buffer is full."""

    def train(parts: Any, clock: Clock, updates: int) -> None:
        while clock.updates < updates:
            parts.feed.store(parts.runner.collect(parts.feed.demand(), 0))
            list(parts.feed.updates(clock))

    words = ["config=qmix", "env=scale:Noise", "seed=1", "use_cuda=False", "batch_size_run=4"]
    with build(resolve([*words, "batch_size=1"]).settings) as parts:
        train(parts, Clock(), 1)  # loads the kernels
    before, clock = psutil.Process().memory_info().rss, Clock()
    words += [f"{key}={value}" for key, value in sizes.items()]
    words.append(f"prefill_steps={sizes['buffer_size'] * sizes['env_args.length']}")
    with build(resolve(words).settings) as parts:
        train(parts, clock, 4)
        began, first = time.process_time(), clock.updates
        train(parts, clock, first + UPDATES)
        seconds = (time.process_time() - began) / (clock.updates - first)
    return seconds, peak_bytes() - before


def tenfold() -> None:
    cases = [BASE, *(BASE | {key: 10 * value} for key, value in BASE.items())]
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (seconds, size), *grown = pool.map(costs, cases, chunksize=1)
    print(f"{'':24}{1e3 * seconds:7.1f} ms an episode{size / 1e6:8.0f} MB")
    for key, (more_seconds, more_size) in zip(BASE, grown, strict=True):
        print(f"10 × {key:19}{more_seconds / seconds:7.1f} ×{more_size / size:20.1f} ×")


@contextmanager
def printing_memory(minutes: int) -> Iterator[None]:
    """Each minute's mean resident size. When the time is up, it stops the run as Ctrl-C does."""
    me, done, out = psutil.Process(), Event(), sys.stdout

    def watch() -> None:
        for minute in range(1, minutes + 1):
            sizes = [me.memory_info().rss for _ in range(60) if not done.wait(1)]
            print(f"minute {minute}: {np.mean(sizes) / 1e6:.0f} MB", file=out, flush=True)
        signal.raise_signal(signal.SIGINT)

    Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def flat(minutes: int) -> None:
    """A whole run, with its tests, logs and checkpoints."""
    words = "with config=qmix env=spread seed=1 use_cuda=False t_max=1e12 buffer_size=2000"
    with TemporaryDirectory() as folder, printing_memory(minutes), redirect_stdout(io.StringIO()):
        main([*words.split(), "updates_per_episode=0.125", f"local_results_path={folder}"])


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    flat(int(sys.argv[2])) if sys.argv[1:2] == ["flat"] else tenfold()
