"""Copies of a ``TeamEnv``, spread over worker processes."""

import base64
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from multiprocessing.shared_memory import SharedMemory

import numpy as np

from marl.core.specs import EnvSpec
from marl.envs.batched import TeamBatch
from marl.envs.board import Board
from marl.envs.copies import common_spec
from marl.envs.team import TeamEnv
from marl.envs.workers.process import Worker, ask, stop


class WorkerBatch(TeamBatch):
    """The same rows, seeds and snapshots as ``Batched``, whatever the number of workers.

    ``make`` is sent to the workers, so they must be able to import it.
    """

    def __init__(
        self, make: Callable[[], TeamEnv], n_copies: int, n_workers: int | None = None
    ) -> None:
        shares = np.array_split(np.arange(n_copies), min(n_workers or _usable_cores(), n_copies))
        self.workers: list[Worker] = []
        with ExitStack() as opened:
            opened.callback(stop, self.workers)
            for index, slots in enumerate(shares):
                self.workers.append(Worker(f"worker {index}", make, slots.tolist()))
            built = self._ask_all("build")
            spec = common_spec([EnvSpec.from_dict(reply["spec"]) for reply in built])
            memory = SharedMemory(create=True, size=Board.n_bytes(spec, n_copies))
            opened.callback(memory.close)
            try:
                self._ask_all("attach", memory.name, n_copies)
            finally:
                memory.unlink()  # it now goes with its last user, however the run ends
            super().__init__(Board(spec, n_copies, memory.buf), built[0]["repeatable"])
            opened.callback(self.board.release)
            self._opened = opened.pop_all()

    def reset_copies(self, slots: list[int], seeds: list[int]) -> None:
        seed_of = dict(zip(slots, seeds, strict=True))
        shares = self._shares(slots).items()
        ask({worker: ("reset", own, [seed_of[slot] for slot in own]) for worker, own in shares})

    def step_copies(self, slots: list[int]) -> Mapping[int, Mapping[str, float]]:
        replies = ask({worker: ("step", own) for worker, own in self._shares(slots).items()})
        return {slot: info for ended in replies for slot, info in ended}

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        self._ask_all("set_parameters", {name: float(value) for name, value in parameters.items()})

    def render(self, slot: int) -> np.ndarray | None:
        (reply,) = ask(dict.fromkeys(self._shares([slot]), ("render", int(slot))))
        if reply is None:
            return None
        shape, text = reply
        return np.frombuffer(bytearray(base64.b64decode(text)), np.uint8).reshape(shape)

    def close(self) -> None:
        self._opened.close()

    def _ask_all(self, *order: object) -> list:
        return ask(dict.fromkeys(self.workers, order))

    def _shares(self, slots: list[int]) -> dict[Worker, list[int]]:
        wanted = set(slots)
        shares = {worker: [s for s in worker.slots if s in wanted] for worker in self.workers}
        return {worker: own for worker, own in shares.items() if own}


def _usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
