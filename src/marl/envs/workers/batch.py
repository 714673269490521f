"""Copies of a ``TeamEnv``, spread over worker processes."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from marl.core.cores import given_cores
from marl.core.specs import EnvSpec
from marl.envs.batched import TeamBatch
from marl.envs.board import Board
from marl.envs.copies import Copies, common_spec
from marl.envs.team import TeamEnv
from marl.processes.process import Worker, ask, stop


class WorkerBatch(TeamBatch):
    """The same rows, seeds and snapshots as ``Batched``, whatever the number of workers.

    ``make`` is sent to the workers.
    """

    def __init__(
        self,
        make: Callable[[], TeamEnv],
        n_copies: int,
        n_workers: int | None = None,
        timeout: float | None = None,
    ) -> None:
        shares = np.array_split(np.arange(n_copies), min(n_workers or given_cores(), n_copies))
        self.workers: list[Worker] = []
        self._slots = [slots.tolist() for slots in shares]  # by worker
        with ExitStack() as opened:
            opened.callback(stop, self.workers)
            for index, slots in enumerate(self._slots):
                host = partial(_Share, make, slots)
                self.workers.append(Worker(f"worker {index}", host, timeout))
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
        return {slot: info for ended in replies for slot, info in ended.items()}

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        self._ask_all("set_parameters", {name: float(value) for name, value in parameters.items()})

    def render(self, slot: int) -> np.ndarray | None:
        (reply,) = ask(dict.fromkeys(self._shares([slot]), ("render", int(slot))))
        return reply

    def close(self) -> None:
        self._opened.close()

    def _ask_all(self, *order: object) -> list:
        return ask(dict.fromkeys(self.workers, order))

    def _shares(self, slots: list[int]) -> dict[Worker, list[int]]:
        wanted = set(slots)
        shares = ([slot for slot in own if slot in wanted] for own in self._slots)
        return {worker: own for worker, own in zip(self.workers, shares, strict=True) if own}


class _Share:
    """One worker's copies, and the orders that it obeys. Arrays pass through a shared ``Board``."""

    def __init__(self, make: Callable[[], TeamEnv], slots: list[int]) -> None:
        self._make, self._slots, self._resources = make, slots, ExitStack()

    def build(self) -> dict[str, Any]:
        self._copies = Copies(self._make, self._slots)
        self._resources.callback(self._copies.close)
        return {"spec": self._copies.spec.to_dict(), "repeatable": self._copies.repeatable}

    def attach(self, name: str, n_slots: int) -> None:
        memory = SharedMemory(name)
        self._resources.callback(memory.close)
        self._board = Board(self._copies.spec, n_slots, memory.buf)
        self._resources.callback(self._board.release)

    def reset(self, slots: list[int], seeds: list[int]) -> None:
        self._copies.reset(self._board, slots, seeds)

    def step(self, slots: list[int]) -> dict[int, dict[str, float]]:
        return self._copies.step(self._board, slots)

    def set_parameters(self, parameters: dict[str, float]) -> None:
        self._copies.set_parameters(parameters)

    def render(self, slot: int) -> np.ndarray | None:
        picture = self._copies.envs[slot].render()
        return None if picture is None else np.asarray(picture, np.uint8)

    def close(self) -> None:
        self._resources.close()
