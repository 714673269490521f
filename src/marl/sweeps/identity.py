"""Telling apart classes and functions that can't be imported: every lambda has the same name."""

import inspect
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType, SimpleNamespace
from typing import Any

import numpy as np

from marl.core.checksums import checksum
from marl.core.held import Held, name_of
from marl.experiment.provenance import names_in


def identity(thing: Any) -> str:
    """A checksum of its code and of the data that it reads. It is the same in every process."""
    return checksum(repr(_facts(thing, ())).encode())


def _facts(thing: Any, within: tuple[int, ...]) -> Any:
    if isinstance(thing, int | float | str | bytes | range | Enum | PurePath | np.generic | None):
        return thing
    if isinstance(thing, np.ndarray) and thing.dtype != object:
        return thing.shape, checksum(thing.tobytes())
    if inspect.ismodule(thing):
        return thing.__name__
    if id(thing) in within:
        return None
    facts = [_facts(part, (*within, id(thing))) for part in _parts(thing)]
    return sorted(facts, key=repr) if isinstance(thing, set | frozenset) else facts


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, list | tuple | set | frozenset):
        return list(thing)
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, staticmethod | classmethod | property):
        return [thing.fget if isinstance(thing, property) else thing.__func__]
    if inspect.ismethod(thing):
        return [thing.__func__, thing.__self__]
    if not (inspect.isclass(thing) or inspect.isfunction(thing)):
        is_data = is_dataclass(thing) or isinstance(thing, Namespace | SimpleNamespace)
        return [type(thing).__name__, getattr(thing, "__dict__", None) if is_data else None]
    if not isinstance(name := name_of(thing), Held):
        return [name]
    if inspect.isclass(thing):  # Python keeps notes in a class, such as its first line
        own = vars(thing).items()
        return [thing.__bases__, *((n, m) for n, m in own if callable(m) or n[:2] != "__")]
    read = [thing.__globals__.get(name) for name in names_in(thing.__code__)]
    for cell in thing.__closure__ or ():
        with suppress(ValueError):  # a variable that is not set yet
            read.append(cell.cell_contents)
    return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, read]
