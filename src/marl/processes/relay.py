"""A worker's stand-in on another machine. It lives here so that its process loads no torch."""

import pickle
from functools import partial

from marl.core.errors import EnvError
from marl.processes.child import Host
from marl.processes.process import Worker


class Relay:
    """Runs as a Ray actor. The worker is its child, and ends with it as with any other owner."""

    def start(self, name: str, pickled_make: bytes, timeout: float) -> str:
        """Returns the worker's name, with its host's."""
        self._worker = Worker(name, partial(_make, pickled_make), timeout)
        return self._worker.name

    def call(self, message: bytes) -> bytes | EnvError:
        try:
            return self._worker.call(message)
        except EnvError as error:
            return error  # raised, Ray would bury its text in a traceback of its own

    def close(self) -> None:
        self._worker.close()


def _make(pickled_make: bytes) -> Host:
    # It came as an argument of Ray's call, and then of spawn, which both pickle all they carry.
    return pickle.loads(pickled_make)()
