"""Trials as Ray tasks. Each task starts the same process that a local sweep would."""

import math
import signal
import socket
import time
from types import ModuleType
from typing import Any

from marl.experiment.sweep import process
from marl.experiment.sweep.pool import Ending, Pool
from marl.experiment.sweep.process import Launch
from marl.experiment.sweep.trial import Trial

GPU_PARTS = 10_000  # Ray counts resources in so many parts


class RayPool(Pool):
    """If a machine leaves, Ray runs its tasks again elsewhere, and so their trials resume."""

    def __init__(self, ray: ModuleType) -> None:
        self._ray, self._task = ray, ray.remote(_attend)
        self._trials: dict[Any, Trial] = {}

    def cores(self) -> int:
        return int(sum(self._on_each_machine("CPU")))

    def start(self, trial: Trial, launch: Launch, cores: int, at_once: int) -> None:
        # A task that asked for more than any one machine has would wait for ever.
        cores = min(cores, max([1, *map(int, self._on_each_machine("CPU"))]))
        gpus = sum(self._on_each_machine("GPU")) if trial.values["use_cuda"] else 0
        task = self._task.options(num_cpus=cores, num_gpus=gpu_share(gpus, at_once))
        self._trials[task.remote(launch)] = trial

    def ended(self) -> dict[Trial, Ending]:
        endings: dict[Trial, Ending] = {}
        for task in self._wait(0):
            trial = self._trials.pop(task)
            try:
                endings[trial] = self._ray.get(task)
            except self._ray.exceptions.RayError as error:
                endings[trial] = f"Ray could not run it: {getattr(error, 'cause', error)}"
        return endings

    def close(self) -> None:
        for task in self._trials:
            self._ray.cancel(task)  # raises KeyboardInterrupt in it
        self._wait(process.ECHO_SECONDS + process.SAVE_SECONDS)

    def _wait(self, seconds: float) -> list[Any]:
        tasks = list(self._trials)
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
    child = launch.start({})  # Ray has set CUDA_VISIBLE_DEVICES
    try:
        while child.poll() is None:  # a blocking wait could not be cancelled
            time.sleep(process.WATCH_SECONDS)
        return child.returncode
    finally:
        process.stop([child])
