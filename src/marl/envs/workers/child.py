"""What runs inside a worker process. It imports no torch.

Arrays pass through a shared ``Board``. Orders and replies are JSON on a pipe: an order is
``[method, *arguments]``, and a reply is ``{"value": ...}`` or ``{"error": text}``.
"""

import base64
import faulthandler
import json
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np
import psutil

from marl.core.errors import MarlError
from marl.envs.board import Board
from marl.envs.copies import Copies
from marl.envs.team import TeamEnv

GRACE_SECONDS = 3.0
"""How long environments get to close before their worker is killed."""


def serve(pipe: Connection, make: Callable[[], TeamEnv], slots: list[int]) -> None:
    _detach()
    try:
        with ExitStack() as resources:
            host = _Host(make, slots, resources)
            while (order := json.loads(pipe.recv_bytes())) != ["close"]:
                pipe.send_bytes(host.answer(*order))
    except (EOFError, ConnectionError):
        kill_tree(os.getpid())  # the parent is gone, and can't tidy up after us
    finally:
        _kill_descendants(os.getpid())


def kill_tree(pid: int) -> None:
    """Kill a worker and whatever it started, even if the worker itself is dead already."""
    _kill_descendants(pid)
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
    with suppress(psutil.Error):
        psutil.Process(pid).kill()


def _kill_descendants(pid: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def _detach() -> None:
    """Leave Ctrl-C to the parent, but never outlive it."""
    if sys.platform != "win32":
        os.setsid()  # a process group of its own finds the children of a dead worker
    signal.signal(signal.SIGINT, lambda *_: None)
    multiprocessing.current_process().daemon = False  # or environments could start no processes
    faulthandler.enable()  # a crash in native code prints where it happened
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    """An idle worker sees its pipe close. This is for one that is stuck in its environment."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    time.sleep(GRACE_SECONDS)
    kill_tree(os.getpid())


class _Host:
    """The orders that a worker obeys."""

    def __init__(self, make: Callable[[], TeamEnv], slots: list[int], resources: ExitStack) -> None:
        self._make, self._slots, self._resources = make, slots, resources

    def answer(self, method: str, *arguments: Any) -> bytes:
        try:
            return json.dumps({"value": getattr(self, method)(*arguments)}).encode()
        except MarlError as error:
            return json.dumps({"error": str(error)}).encode()
        except Exception:
            return json.dumps({"error": traceback.format_exc().strip()}).encode()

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

    def step(self, slots: list[int]) -> list[tuple[int, dict[str, float]]]:
        return list(self._copies.step(self._board, slots).items())

    def set_parameters(self, parameters: dict[str, float]) -> None:
        self._copies.set_parameters(parameters)

    def render(self, slot: int) -> tuple[tuple[int, ...], str] | None:
        picture = self._copies.envs[slot].render()
        if picture is None:
            return None
        return np.shape(picture), base64.b64encode(np.asarray(picture, np.uint8).tobytes()).decode()
