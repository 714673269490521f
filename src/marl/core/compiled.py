"""The one way in which this library compiles a function with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.dispatcher import Dispatcher

F = TypeVar("F", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[F], F]:
    """``numba.njit``, cached on disk wherever a cache can be written."""

    def decorate(function: F) -> F:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            kernel = numba.njit(cache=True, **settings)(function)
        except RuntimeError:  # numba found no writable folder: a read-only installation
            return cast(F, numba.njit(**settings)(function))
        _expire_with_imports(kernel)
        return cast(F, kernel)

    return decorate


def _expire_with_imports(kernel: Any) -> None:
    """numba watches only a kernel's own file, and would keep old code from the ones it imports."""
    with suppress(AttributeError):  # its cache's insides are not a promise
        imported = [
            cast(Any, other)._cache._cache_file._source_stamp
            for other in kernel.py_func.__globals__.values()
            if isinstance(other, Dispatcher) and other.py_func.__module__ != kernel.__module__
        ]
        index = kernel._cache._cache_file
        index._source_stamp = (index._source_stamp, *imported)
