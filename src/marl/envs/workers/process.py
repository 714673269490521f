"""The parent's handle on worker processes."""

import json
import multiprocessing
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from marl.core.errors import EnvError
from marl.envs.team import TeamEnv
from marl.envs.workers.child import GRACE_SECONDS, kill_tree, serve

# A child of the environment may hold the pipe open after the worker's death.
_LIVENESS_SECONDS = 1.0


class Worker:
    """One process, which hosts a copy of the environment for each of ``slots``."""

    def __init__(self, name: str, make: Callable[[], TeamEnv], slots: list[int]) -> None:
        context = multiprocessing.get_context("spawn")
        self.name = name
        self.slots = slots
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(
            target=serve, args=(far_end, make, slots), name=name, daemon=True
        )
        with far_end:
            self.process.start()
        self._owes_reply = False

    def send(self, *order: Any) -> None:
        if self._owes_reply:  # to an order that another worker's failure cut short
            self.receive()
        try:
            self.pipe.send_bytes(json.dumps(order).encode())
        except ConnectionError:
            raise self.died() from None
        self._owes_reply = True

    def receive(self) -> Any:
        try:
            reply = json.loads(self.pipe.recv_bytes())
        except (EOFError, ConnectionError):
            raise self.died() from None
        self._owes_reply = False
        if "error" in reply:
            raise EnvError(f"In {self.name}: {reply['error']}")
        return reply["value"]

    def died(self) -> EnvError:
        self.process.join(GRACE_SECONDS)
        code = self.process.exitcode
        how = f"exit code {code}"
        if code is not None and -code in list(signal.Signals):
            how = signal.Signals(-code).name
        hint = " Is the machine out of memory?" if how == "SIGKILL" else ""
        return EnvError(f"{self.name.capitalize()} died ({how}).{hint}")


def ask(orders: Mapping[Worker, Sequence[Any]]) -> list[Any]:
    """Give each worker its order and wait for all. The first failure is raised at once."""
    for worker, order in orders.items():
        worker.send(*order)
    waiting: dict[Any, Worker] = {worker.pipe: worker for worker in orders}
    replies = {}
    while waiting:
        ready = wait(list(waiting), _LIVENESS_SECONDS)
        for pipe in ready:
            worker = waiting.pop(pipe)
            replies[worker] = worker.receive()
        for worker in () if ready else waiting.values():
            if not worker.process.is_alive():
                raise worker.died()
    return [replies[worker] for worker in orders]


def stop(workers: Sequence[Worker]) -> None:
    """Let the workers close their environments, then kill whatever is left."""
    try:
        for worker in workers:
            with suppress(OSError):
                worker.pipe.send_bytes(b'["close"]')
        deadline = time.monotonic() + GRACE_SECONDS
        for worker in workers:
            # Waiting without reaping keeps the id ours, so the kill below can hit no stranger.
            wait([worker.process.sentinel], max(deadline - time.monotonic(), 0))
    finally:
        for worker in workers:
            assert worker.process.pid is not None
            kill_tree(worker.process.pid)
            worker.process.join()
            worker.pipe.close()
