"""Where trials run: the interface, and this machine."""

import subprocess
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

from marl.sweeps import process
from marl.sweeps.process import Launch
from marl.sweeps.trial import Trial

Ending = int | str
"""A process's exit status, or why there is none."""


class Pool(ABC):
    @abstractmethod
    def cores(self) -> int:
        """How many it has now, busy or not."""

    @abstractmethod
    def start(self, trial: Trial, launch: Launch, cores: int, at_once: int) -> None:
        """``at_once`` is how many trials are expected to run side by side."""

    @abstractmethod
    def ended(self) -> dict[Trial, Ending]:
        """The trials that ended since the last call."""

    @abstractmethod
    def close(self) -> None:
        """Have the running trials save and end, and wait for them."""


class LocalPool(Pool):
    def __init__(self, cores: int, gpus: Sequence[str]) -> None:
        self._cores, self._gpus = cores, list(gpus)
        self._processes: dict[Trial, subprocess.Popen[bytes]] = {}
        self._gpu_of: dict[Trial, str] = {}

    def cores(self) -> int:
        return self._cores

    def start(self, trial: Trial, launch: Launch, cores: int, at_once: int) -> None:
        variables = {}
        if self._gpus and trial.values["use_cuda"]:
            # Ties go by the index, so that the jobs of an array spread out too.
            first, load = trial.index % len(self._gpus), Counter(self._gpu_of.values())
            gpu = min(self._gpus[first:] + self._gpus[:first], key=lambda name: load[name])
            variables["CUDA_VISIBLE_DEVICES"] = self._gpu_of[trial] = gpu
        self._processes[trial] = launch.start(variables)

    def ended(self) -> dict[Trial, Ending]:
        over = [trial for trial, child in self._processes.items() if child.poll() is not None]
        for trial in over:
            self._gpu_of.pop(trial, None)
        return {trial: self._processes.pop(trial).returncode for trial in over}

    def close(self) -> None:
        process.stop(list(self._processes.values()))
