"""``runner=parallel``, which also notes what it hands to the loop and kills idle workers."""

import math
import multiprocessing

import psutil

from benchmarks.faults.ledger import Ledger
from benchmarks.faults.saboteur import FROM_OUTSIDE, length_of, life_of, next_fault
from marl.core.collection import Collected, Demand
from marl.core.episode import Episode, EpisodeSummary
from marl.processes.process import Worker
from marl.runners.base import RunnerContext
from marl.runners.parallel import ParallelRunner, ParallelSettings

N_SAMPLES = 100
# Importing is nearly all that a restart costs, and a fork server does it once.
_WORKERS_IMPORT = [
    "marl.cli",
    "marl.envs.factory",
    "marl.envs.workers.batch",
    "benchmarks.faults.saboteur",
]


class Audited(ParallelRunner):
    def __init__(self, settings: ParallelSettings, context: RunnerContext) -> None:
        Worker.start_method = context.env.settings.start_method
        multiprocessing.set_forkserver_preload(_WORKERS_IMPORT)
        super().__init__(settings, context)
        self._ledger = Ledger(context.env.settings.folder)
        self._n_faults = context.env.settings.n_faults
        self._n_samples = 0

    def collect(self, demand: Demand, t_env: int) -> Collected:
        collected = super().collect(demand, t_env)
        for episode in collected.episodes:
            self._ledger.write("received", *_identify(episode))
        if self._ledger.n_faults * N_SAMPLES >= (self._n_samples + 1) * self._n_faults:
            self._sample()
        if next_fault(self._ledger, self._n_faults) == FROM_OUTSIDE:
            (worker,) = self._train_env.inner.workers
            victim = psutil.Process(worker.process.pid)
            self._ledger.write_fault(FROM_OUTSIDE, life_of(victim), math.inf)
            victim.kill()
        return collected

    def test(self, n_episodes: int, t_env: int) -> list[EpisodeSummary]:
        self._ledger.write("test begins")
        summaries = super().test(n_episodes, t_env)
        self._ledger.write("test", n_episodes, len({s.info["seed"] for s in summaries}))
        return summaries

    def _sample(self) -> None:
        learner = psutil.Process()
        family = [learner, *learner.children(recursive=True)]
        resident = sum(process.memory_info().rss for process in family)
        open_files = sum(process.num_fds() for process in family)
        self._ledger.write("sample", resident, open_files, learner.num_threads(), len(family))
        self._ledger.write("cpu", sum(sum(process.cpu_times()[:4]) for process in family))
        self._n_samples += 1


def _identify(episode: Episode) -> tuple[int, bool]:
    """Its seed, and whether it holds that episode's every step and no other."""
    rows = (episode.rows["state"] * 2**16).astype(int).tolist()
    high, low, _ = rows[0]
    seed = high * 2**16 + low
    return seed, rows == [[high, low, t] for t in range(length_of(seed) + 1)]
