"""Starting a child of any program: also of a notebook, or of a script with no main guard."""

import inspect
import io
import multiprocessing
import os
import pickle
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from multiprocessing.process import BaseProcess
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from marl.core.errors import ConfigError
from marl.core.held import can_be_found

_LOCK = threading.Lock()  # actors start in threads, and both jobs here change what those share


class _Pickler(cloudpickle.Pickler):
    """Left to itself, cloudpickle expects the child to find every module that we have loaded."""

    def __init__(self, file: io.BytesIO, undo: ExitStack) -> None:
        super().__init__(file)
        self._undo = undo

    def reducer_override(self, obj: Any) -> Any:
        name = obj.__module__ if isinstance(obj, type | FunctionType) else ""
        is_new = name in sys.modules and name not in cloudpickle.list_registry_pickle_by_value()
        if is_new and not can_be_found(name):
            cloudpickle.register_pickle_by_value(sys.modules[name])
            self._undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return super().reducer_override(obj)


def pickled(make: Callable[..., Any]) -> bytes:
    """For a child of ours. A class that it can't import travels whole."""
    try:
        with _LOCK, ExitStack() as undo:
            _Pickler(file := io.BytesIO(), undo).dump(make)
        return file.getvalue()
    except Exception as error:  # whatever some object's own pickling raises
        raise ConfigError(
            f"A class or function of this run can't be sent to another process: {error}. "
            "Define it in a module that can be imported, or use runner=episode."
        ) from error


def start(process: BaseProcess, with_main: bool = True) -> None:
    """A child runs the main script again. One with no guard would train there, so it is hidden."""
    with _LOCK:
        main = sys.modules["__main__"]
        if not (with_main and _is_guarded(main)):
            sys.modules["__main__"] = ModuleType("__main__")
        try:
            process.start()
        finally:
            sys.modules["__main__"] = main


def start_anew(call: Callable[..., None], variables: Mapping[str, str], *given: Any) -> BaseProcess:
    """``call(*given)`` in a child that has ``variables`` before it imports any library."""
    arguments = dict(variables), pickled(call), *given
    process = multiprocessing.get_context("spawn").Process(target=_enter, args=arguments)
    start(process, with_main=False)
    return process


def _enter(variables: dict[str, str], call: bytes, *given: Any) -> None:
    os.environ.update(variables)
    pickle.loads(call)(*given)  # an argument of spawn, which pickles them all


def _is_guarded(main: ModuleType) -> bool:
    try:
        lines = inspect.getsource(main).splitlines()
    except (OSError, TypeError):  # it has no file
        return False
    return any(line.lstrip().startswith("if") and "__main__" in line for line in lines)
