"""Starting a child of any program: also of a notebook, or of a script with no main guard."""

import inspect
import sys
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

import cloudpickle

from marl.core.errors import ConfigError

_STARTING = threading.Lock()


def pickled(make: Callable[[], Any]) -> bytes:
    """For a child of ours. A class that it can't import travels whole."""
    try:
        return bytes(cloudpickle.dumps(make))
    except Exception as error:  # whatever some object's own pickling raises
        raise ConfigError(
            f"A class or function of this run can't be sent to another process: {error}. "
            "Define it in a module that can be imported, or use runner=episode."
        ) from error


def start(process: BaseProcess) -> None:
    """A child runs the main script again. One with no guard would train there, so it is hidden."""
    with _STARTING:
        main = sys.modules["__main__"]
        if not _is_guarded(main):
            sys.modules["__main__"] = ModuleType("__main__")
        try:
            process.start()
        finally:
            sys.modules["__main__"] = main


def _is_guarded(main: ModuleType) -> bool:
    try:
        lines = inspect.getsource(main).splitlines()
    except (OSError, TypeError):  # it has no file
        return False
    return any(line.lstrip().startswith("if") and "__main__" in line for line in lines)
