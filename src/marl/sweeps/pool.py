"""Where trials run: the interface, and this machine."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence

from marl.core.cores import asked_threads
from marl.processes.spawning import pickled
from marl.sweeps import process
from marl.sweeps.nursery import Nursery
from marl.sweeps.process import Launch, Train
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
    def __init__(
        self, cores: int, gpus: Sequence[str], train: Train, nurseries: Sequence[Nursery] = ()
    ) -> None:
        self._cores, self._gpus, self._train = cores, list(gpus), pickled(train)
        self._nurseries = list(nurseries)
        self._running: dict[Trial, tuple[Nursery, Callable[[], int | None]]] = {}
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
        each = min(self._cores // at_once, asked_threads())
        if launch.n_threads == cores == 1 < each:  # updates use the spare ones, as in a lone run
            variables["OMP_NUM_THREADS"] = str(each)
        nursery = self._nursery_for(launch)
        self._running[trial] = nursery, nursery.start(launch.folder, variables)

    def ended(self) -> dict[Trial, Ending]:
        endings: dict[Trial, Ending] = {}
        for trial, (_, poll) in list(self._running.items()):
            if (status := poll()) is not None:
                endings[trial] = status
                del self._running[trial]
                self._gpu_of.pop(trial, None)
        return endings

    def close(self) -> None:
        for nursery in self._nurseries:
            nursery.hang_up()
        process.stop(self._nurseries)

    def _nursery_for(self, launch: Launch) -> Nursery:
        if found := next((one for one in self._nurseries if one.suits(launch)), None):
            return found
        for idle in {*self._nurseries} - {nursery for nursery, _ in self._running.values()}:
            idle.hang_up()
        self._nurseries.append(Nursery(launch.n_threads, self._train))
        return self._nurseries[-1]
