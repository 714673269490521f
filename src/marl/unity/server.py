"""The trainer's end of the connection. Python serves, and Unity dials."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from queue import Empty, SimpleQueue
from typing import Any

import grpc

from marl.core.errors import EnvError
from marl.unity import wire

_GOODBYE = wire.Message(header={"status": wire.CLOSED}).SerializeToString()


class Server:
    """Serves one player on loopback. Each message received is owed one ``send``."""

    def __init__(self, port: int = 0) -> None:
        """Port 0 lets the system choose a free one."""
        self._inbox: SimpleQueue[bytes] = SimpleQueue()
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._hung_up = False
        self._worker = _DaemonExecutor()
        methods = {wire.METHOD: grpc.unary_unary_rpc_method_handler(self._exchange)}
        self._server = grpc.server(
            self._worker,
            handlers=[grpc.method_handlers_generic_handler(wire.SERVICE, methods)],
            # By default gRPC would share a busy port, and two runs would steal each other's calls.
            options=[*wire.ANY_SIZE, ("grpc.so_reuseport", 0)],
        )
        try:
            self.port: int = self._server.add_insecure_port(f"127.0.0.1:{port}")
        except RuntimeError as error:
            self._worker.shutdown()
            raise EnvError(
                f"Can't listen for Unity on port {port}: it is busy. Is another run using it?"
            ) from error
        self._server.start()

    def receive(self, timeout: float) -> bytes | None:
        """The player's next message, or None if none comes in ``timeout`` seconds."""
        try:
            return self._inbox.get(timeout=timeout)
        except Empty:
            return None

    def send(self, message: bytes) -> None:
        self._outbox.put(message)

    def hang_up(self) -> None:
        """Tell the player to quit, now or at its next call."""
        self._hung_up = True
        self._outbox.put(_GOODBYE)

    def close(self) -> None:
        self.hang_up()
        self._server.stop(grace=0.2).wait(2)  # the grace lets the goodbye leave
        self._worker.shutdown()

    def _exchange(self, request: bytes, context: Any) -> bytes:
        if self._hung_up:
            return _GOODBYE
        self._inbox.put(request)
        return self._outbox.get()


class _DaemonExecutor(Executor):
    """One worker thread. Unlike a standard pool's, it can't keep the interpreter from exiting."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        threading.Thread(target=self._work, name="unity-server", daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future:
        future: Future = Future()
        self._jobs.put(lambda: future.set_result(function(*arguments, **keywords)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        while (job := self._jobs.get()) is not None:
            job()
