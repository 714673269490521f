"""Sparing Python's collector the searches that find nothing: a fifth of a run's start-up."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_STANDARD_STREAMS = (0, 1, 2)
_is_ours = False


def own_the_process() -> None:
    """For a command. In someone else's program, objects that we exempted might be their garbage."""
    global _is_ours
    _is_ours = True
    atexit.register(spare_last_collections)


def spare_last_collections() -> bool:
    """They would search all of torch. But a file left open is only written as it is collected."""
    import psutil

    gc.unfreeze()
    if any(file.fd not in _STANDARD_STREAMS for file in psutil.Process().open_files()):
        return False
    gc.freeze()
    return True


@contextmanager
def importing() -> Iterator[None]:
    """``uncollected``; and in a process of our own, what was made is never searched again."""
    with uncollected():
        yield
        if _is_ours:
            gc.freeze()


@contextmanager
def uncollected() -> Iterator[None]:
    """For importing and compiling, which make millions of objects that stay."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
