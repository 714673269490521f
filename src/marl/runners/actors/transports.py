"""How orders reach an actor. ``Worker`` is the usual way, and ``marl.runners.ray`` has another."""

from collections.abc import Callable
from typing import Protocol

from marl.core.packing import pack, unpack
from marl.processes.child import Host


class Transport(Protocol):
    """One life of one actor."""

    name: str  # with its host's

    def call(self, message: bytes) -> bytes:
        """A packed order's packed reply. An actor that dies or hangs raises an ``EnvError``."""

    def interrupt(self) -> None:
        """From another thread: make a ``call`` that is under way fail."""

    def close(self) -> None: ...


class InProcess:
    """For debugging: the same messages, but exceptions keep their frames."""

    def __init__(self, name: str, make: Callable[[], Host]) -> None:
        self.name, self._host = name, make()

    def call(self, message: bytes) -> bytes:
        method, *arguments = unpack(message)
        return pack({"value": getattr(self._host, method)(*arguments)})

    def interrupt(self) -> None:
        """No other thread exists."""

    def close(self) -> None:
        self._host.close()
