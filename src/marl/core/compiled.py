"""The one way in which this library compiles a function with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[F], F]:
    """``numba.njit``, cached on disk wherever a cache can be written."""

    def decorate(function: F) -> F:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            return cast(F, numba.njit(cache=True, **settings)(function))
        except RuntimeError:  # numba found no writable folder: a read-only installation
            return cast(F, numba.njit(**settings)(function))

    return decorate
