"""Classes and functions as the values of keys, which a run must record as text."""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

NO_MODULE = "<python>"  # stands before the colon, in the name of what can't be imported

_BY_FOLDER: dict[Path, dict[str, "Held"]] = {}


class Held(str):
    """A name that carries its object. So two classes of one name, as in a notebook, stay apart."""

    target: Any

    def __str__(self) -> Self:
        return self  # it outlives being read as text


def name_of(target: Callable[..., Any]) -> str:
    """Its import path, if another process would find it there; otherwise a ``Held``."""
    module, name = getattr(target, "__module__", None) or "", getattr(target, "__qualname__", "")
    if getattr(sys.modules.get(module), name, None) is target and can_be_found(module):
        return f"{module}:{name}"
    held = Held(f"{NO_MODULE}:{_described(target)}")
    held.target = target
    return held


def remember(models: Path, by_key: dict[str, Held]) -> None:
    """Let this process load the checkpoints in ``models`` without being given their classes."""
    _BY_FOLDER[models.resolve()] = by_key


def remembered(models: Path) -> dict[str, Held]:
    return _BY_FOLDER.get(models.resolve(), {})


def can_be_found(module: str) -> bool:
    """Not so the main script, nor a module that was loaded from a path."""
    package = module.partition(".")[0]
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return package not in ("__main__", "__mp_main__") and any(
        finder.find_spec(package, None) for finder in finders
    )


def _described(target: Any) -> str:
    """A partial's plain arguments are part of its name, so that results tell its tasks apart."""
    if not isinstance(target, partial):
        return str(getattr(target, "__name__", type(target).__name__)).strip("<>")
    given = [("", value) for value in target.args]
    given += [(f"{key}=", value) for key, value in target.keywords.items()]
    words = [f"{key}{value}" for key, value in given if isinstance(value, int | float | str)]
    arguments = re.sub(r"[:/\\]", "-", ", ".join(words))  # or it would read as a path
    return _described(target.func) + (f"({arguments})" if words else "")
