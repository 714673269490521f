"""Trials as Ray tasks. Each task starts a process for its trial."""

import logging
import math
import signal
import socket
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from marl.sweeps import process
from marl.sweeps.pool import Ending, Pool
from marl.sweeps.process import Launch
from marl.sweeps.trial import Trial

GPU_PARTS = 10_000  # Ray counts resources in so many parts
MAX_MOVES = 3  # a trial may itself be what brings its machines down


class _Task(NamedTuple):
    trial: Trial
    submit: Callable[[], Any]
    moves: int = 0


class RayPool(Pool):
    """The trials of a machine that leaves resume elsewhere. No other failure is tried again."""

    def __init__(self, ray: ModuleType) -> None:
        # By default Ray would also run a task again, thrice, whose process crashed or was killed.
        self._ray, self._attend = ray, ray.remote(max_retries=0)(_attend)
        self._tasks: dict[Any, _Task] = {}

    def cores(self) -> int:
        return int(sum(self._on_each_machine("CPU")))

    def start(self, trial: Trial, launch: Launch, cores: int, at_once: int) -> None:
        # A task that asked for more than any one machine has would wait for ever.
        cores = min(cores, max([1, *map(int, self._on_each_machine("CPU"))]))
        gpus = sum(self._on_each_machine("GPU")) if trial.values["use_cuda"] else 0
        sized = self._attend.options(num_cpus=cores, num_gpus=gpu_share(gpus, at_once))
        submit = partial(sized.remote, launch)
        self._tasks[submit()] = _Task(trial, submit)

    def ended(self) -> dict[Trial, Ending]:
        endings: dict[Trial, Ending] = {}
        for result in self._wait(0):
            task = self._tasks.pop(result)
            try:
                endings[task.trial] = self._ray.get(result)
            except self._ray.exceptions.RayError as error:
                if isinstance(error, self._ray.exceptions.NodeDiedError) and task.moves < MAX_MOVES:
                    logging.getLogger(__name__).warning(
                        "The machine of %s has left. It resumes on another.", task.trial
                    )
                    self._tasks[task.submit()] = task._replace(moves=task.moves + 1)
                else:
                    endings[task.trial] = f"Ray could not run it: {getattr(error, 'cause', error)}"
        return endings

    def close(self) -> None:
        for result in self._tasks:
            self._ray.cancel(result)  # raises KeyboardInterrupt in it
        self._wait(process.ECHO_SECONDS + process.SAVE_SECONDS)

    def _wait(self, seconds: float) -> list[Any]:
        tasks = list(self._tasks)
        return self._ray.wait(tasks, num_returns=len(tasks), timeout=seconds)[0] if tasks else []

    def _on_each_machine(self, resource: str) -> list[float]:
        return [node["Resources"].get(resource, 0) for node in self._ray.nodes() if node["Alive"]]


def gpu_share(n_gpus: float, at_once: int) -> float:
    """The most of one GPU that each trial can have. With less, Ray would pack them on a few."""
    return (GPU_PARTS // math.ceil(at_once / n_gpus)) / GPU_PARTS if n_gpus else 0.0


def _attend(launch: Launch) -> Ending:
    for path in (launch.directory, launch.folder.settings):
        if not path.exists():
            return f"{socket.gethostname()} has no {path}. The machines must share this folder."
    # Ray cancels a task by SIGINT, which a sweep started in the background hands on as ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    child = launch.start()  # Ray has set CUDA_VISIBLE_DEVICES
    try:
        while child.poll() is None:  # a blocking wait could not be cancelled
            time.sleep(process.WATCH_SECONDS)
        return child.returncode
    finally:
        process.stop([child])
