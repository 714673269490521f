"""Sparing Python's collector the searches that find nothing: a fifth of a run's start-up."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_is_ours = False


def own_the_process() -> None:
    """For a command. In someone else's program, objects that we exempted might be their garbage."""
    global _is_ours
    _is_ours = True
    atexit.register(gc.freeze)  # the last collections would search all of torch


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
