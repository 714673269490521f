"""The one way in which this library compiles a function with numba."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic, intrinsic

from marl.core.checksums import checksum
from marl.core.garbage import uncollected

F = TypeVar("F", bound=Callable[..., Any])
TURN_SECONDS = 60.0  # whoever holds the lock may have been suspended


def compiled(inner: bool = False, **options: Any) -> Callable[[F], F]:
    """``numba.njit``, cached on disk wherever a cache can be written.

    An ``inner`` function compiles faster, but only other compiled functions may call it.
    """

    def decorate(function: F) -> F:
        settings = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        settings["no_cpython_wrapper"] = inner
        try:
            kernel = numba.njit(cache=True, **settings)(function)
        except RuntimeError:  # numba found no writable folder: a read-only installation
            return cast(F, numba.njit(**settings)(function))
        _expire_with_imports(kernel, options)
        kernel.compile = partial(_compile_in_turn, kernel)
        return cast(F, kernel)

    return decorate


def emitted(typer: Callable[..., Any], *helpers: Callable[..., Any]) -> Any:
    """numba's ``intrinsic``: LLVM code that goes straight into each kernel that calls it.

    Those are compiled again after an edit of its file, or of its ``helpers``' files.
    """
    emitter: Any = intrinsic(typer)
    emitter.files = [*map(inspect.getfile, (typer, *helpers))]
    return emitter


def cache_folder(function: Callable[..., Any]) -> str | None:
    """Where the kernels of that function's folder are cached, if anywhere."""
    with suppress(RuntimeError, AttributeError):  # nowhere is writable; or compiling is off
        return str(numba.njit(cache=True)(function).stats.cache_path)
    return None


def _compile_in_turn(kernel: Any, signature: Any) -> Any:
    """Of processes that start together, one compiles and the rest read its cache."""
    with global_compiler_lock, uncollected(), ExitStack() as turn:
        with suppress(AttributeError, OSError, NotImplementedError):  # sharing is only a saving
            lock = FileLock(f"{kernel._cache._cache_file._index_path}.lock")
            turn.enter_context(lock.acquire(TURN_SECONDS))
        config: Any = numba.config
        turn.callback(setattr, config, "OPT", level := config.OPT)
        config.OPT = min(level, type(level)(2))  # 3 takes a tenth longer, and gains nothing
        return type(kernel).compile(kernel, signature)


def _expire_with_imports(kernel: Any, options: dict[str, Any]) -> None:
    """numba watches only a kernel's own file, and would keep old code from the ones it imports."""
    with suppress(AttributeError):  # its cache's insides are not a promise
        imported = [
            cast(Any, other)._cache._cache_file._source_stamp
            for other in kernel.py_func.__globals__.values()
            if isinstance(other, Dispatcher) and other.py_func.__module__ != kernel.__module__
        ]
        written = {
            file
            for other in kernel.py_func.__globals__.values()
            if isinstance(other, _Intrinsic)
            for file in cast(Any, other).files
        }
        imported += [checksum(Path(file).read_bytes()) for file in sorted(written)]
        index = kernel._cache._cache_file
        index._source_stamp = (index._source_stamp, options, *imported)
