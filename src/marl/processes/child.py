"""What runs inside a worker process: it builds a *host*, and calls its methods on request.

An order is ``[method, *arguments]``, and a reply is ``{"value": ...}`` or ``{"error": text}``,
both packed. This module imports no torch.
"""

import faulthandler
import multiprocessing
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any, Protocol

from marl.core.errors import ConfigError, MarlError
from marl.core.packing import pack, unpack


class Host(Protocol):
    """Its constructor only notes its arguments: whatever can fail belongs in an order."""

    def close(self) -> None: ...


def serve(pipe: Connection, last_words: Connection, recipe: bytes) -> None:
    _detach(pipe, last_words)
    make: Callable[[], Host] = pickle.loads(recipe)  # an argument of spawn, which pickles them all
    with closing(make()) as host, suppress(EOFError, ConnectionError):
        while (order := unpack(pipe.recv_bytes())) != ["close"]:
            pipe.send_bytes(_answer(host, *order))


def _answer(host: Host, method: str, *arguments: Any) -> bytes:
    try:
        return pack({"value": getattr(host, method)(*arguments)})
    except MarlError as error:
        return pack({"error": str(error), "in_settings": isinstance(error, ConfigError)})
    except Exception:
        return pack({"error": traceback.format_exc().strip()})


def _detach(pipe: Connection, last_words: Connection) -> None:
    """Leave Ctrl-C to the parent, and let it know where we were if we crash or hang."""
    signal.signal(signal.SIGINT, lambda *_: None)
    multiprocessing.current_process().daemon = False  # or environments could start no processes
    if sys.platform == "win32":
        faulthandler.enable()
        return
    os.setsid()  # a process group of its own finds the children of a dead worker
    for end in (pipe, last_words):
        os.set_inheritable(end.fileno(), False)
    faulthandler.enable(last_words.fileno(), all_threads=False)
    faulthandler.register(signal.SIGTERM, last_words.fileno(), all_threads=False, chain=True)
    # Our death must close the pipe, whatever children live on.
    os.register_at_fork(after_in_child=pipe.close)
