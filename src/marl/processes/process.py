"""The parent's handle on worker processes."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from marl.core.errors import ConfigError, EnvError
from marl.core.packing import pack, unpack
from marl.processes.child import Host, serve
from marl.processes.guard import GRACE_SECONDS, GUARD, Family
from marl.processes.spawning import pickled, start

START_SECONDS = 300.0
"""The least time allowed for a worker's first order, which waits for imports and launches."""

_TICK = 0.25  # seconds between looks at a process; short waits also let Ctrl-C in on Windows


class Worker:
    """One process that hosts ``make()``. Any failure of an order is an ``EnvError``.

    A watchdog thread ends a worker that owes a reply for ``timeout`` seconds. That closes the pipe,
    which frees the caller even from the middle of a message.
    """

    start_method = "spawn"  # the only one that every system has

    def __init__(self, name: str, make: Callable[[], Host], timeout: float | None = None) -> None:
        recipe = pickled(make)
        context: Any = multiprocessing.get_context(self.start_method)
        self.name = f"{name} on {socket.gethostname()}"
        self.pipe, far_end = context.Pipe()
        self._last_words, far_words = context.Pipe(duplex=False)
        self.process = context.Process(
            target=serve, args=(far_end, far_words, recipe), name=name, daemon=True
        )
        with far_end, far_words:
            start(self.process)
        assert self.process.pid is not None
        GUARD.watch(self.process.pid)
        self._family = Family(self.process.pid)
        self._timeout, self._allowed = timeout, timeout and max(timeout, START_SECONDS)
        self._owes_reply = self._hung = False
        self._waited = 0.0
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, name=f"{name} watchdog", daemon=True).start()

    def call(self, message: bytes) -> bytes:
        """A packed order's packed reply, for ``opened``."""
        self.send(message)
        return self.receive()

    def send(self, message: bytes) -> None:
        if self._owes_reply:  # to an order that another worker's failure cut short
            self.receive()
        self._waited, self._owes_reply = 0.0, True
        try:
            self.pipe.send_bytes(message)
        except OSError:
            raise self._fate() from None

    def receive(self) -> bytes:
        try:
            reply = self.pipe.recv_bytes()
        except (EOFError, OSError):
            raise self._fate() from None
        self._owes_reply, self._allowed = False, self._timeout
        return reply

    def interrupt(self) -> None:
        """From another thread: make a ``call`` that is under way fail."""
        if self._owes_reply and self.process.is_alive():
            Family(self._family.pid).end(GRACE_SECONDS)

    def close(self) -> None:
        stop([self])

    def hang_up(self) -> None:
        """Ask it to close its host and end, without waiting."""
        self._stopped.set()
        self._family.note()
        if self.process.is_alive():
            with suppress(OSError):
                self.pipe.send_bytes(pack(["close"]))

    def end(self) -> None:
        """Kill it and all that it started."""
        if not self.pipe.closed:
            self._family.end()
            self.process.join()
            GUARD.release(self._family.pid)
            self.pipe.close()
            self._last_words.close()

    def _watch(self) -> None:
        while not self._stopped.wait(_TICK):
            self._waited += _TICK  # counted, not timed, so that a laptop's sleep is no time-out
            if self._owes_reply:
                self._hung = bool(self._allowed and self._waited > self._allowed + _TICK)
                if self._hung or not self.process.is_alive():
                    self._family.end(GRACE_SECONDS)
                    return

    def _fate(self) -> EnvError:
        self.process.join(GRACE_SECONDS)
        code = self.process.exitcode
        if self._hung:
            what = f"made no progress in {self._allowed:g} s (actor_timeout)."
        elif code is None:
            what = "dropped its connection, and is still running."
        elif code == 0:
            what = "dropped its connection and ended (exit code 0)."
        elif -code in list(signal.Signals):
            what = f"died ({signal.Signals(-code).name})."
            what += " Is the machine out of memory?" * (what == "died (SIGKILL).")
        else:
            what = f"died (exit code {code})."
        if sys.platform != "win32" and self._last_words.poll():
            stack = os.read(self._last_words.fileno(), 65_536).decode(errors="replace")
            what += "\n" + stack.partition("Extension modules:")[0]
        return EnvError(f"{self.name[0].upper()}{self.name[1:]} {what}".strip())


def opened(reply: bytes, name: str) -> Any:
    """The value in a reply from ``name``, unless that is an error to raise."""
    content = unpack(reply)
    if "error" in content:
        kind = ConfigError if content.get("in_settings") else EnvError
        raise kind(f"In {name}: {content['error']}")
    return content["value"]


def ask(orders: Mapping[Worker, Sequence[Any]]) -> list[Any]:
    """Give each worker its order and wait for all. The first failure is raised at once."""
    for worker, order in orders.items():
        worker.send(pack(order))
    waiting: dict[Any, Worker] = {worker.pipe: worker for worker in orders}
    replies = {}
    while waiting:
        for pipe in wait(list(waiting), _TICK):
            worker = waiting.pop(pipe)
            replies[worker] = opened(worker.receive(), worker.name)
    return [replies[worker] for worker in orders]


def stop(workers: Sequence[Worker]) -> None:
    """Let the workers close their hosts, then kill whatever is left."""
    try:
        for worker in workers:
            worker.hang_up()
        deadline = time.monotonic() + GRACE_SECONDS
        for worker in workers:
            worker.process.join(max(deadline - time.monotonic(), 0))
    finally:
        for worker in workers:
            worker.end()
