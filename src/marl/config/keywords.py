"""Reading keys from the keyword arguments of a Python call."""

import os
from collections.abc import Mapping
from datetime import date
from enum import Enum
from typing import Any

import numpy as np

from marl.config.sources import COMMAND_LINE, MAX_DEPTH, Layer, from_values
from marl.config.verbatim import recorded
from marl.core.errors import ConfigError
from marl.core.held import name_of


class _InTheCall(str):
    """Equal to the command line's origin, so that every rule holds alike. Messages say this."""

    def __str__(self) -> str:
        return "in the call"


def from_keywords(keywords: Mapping[str, Any]) -> Layer:
    values = {key: _plain(key, value) for key, value in keywords.items()}
    # Within a mapping, keys may be numbers and hold dots, as in a record.
    values = {key: recorded(v) if isinstance(v, dict) else v for key, v in values.items()}
    return from_values(values, _InTheCall(COMMAND_LINE))


def _plain(key: str, value: Any, depth: int = 0) -> Any:
    """``value`` as a file could have given it."""
    if depth > MAX_DEPTH:
        raise ConfigError(f"'{key.partition('.')[0]}' is nested deeper than {MAX_DEPTH} levels.")
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float | date):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        names = _plain(key, list(value), depth)
        if any(isinstance(name, list) for name in names):
            raise ConfigError(f"Can't use '{key}', set in the call: a key can't be a tuple.")
        items = zip(names, value.values(), strict=True)
        return {name: _plain(f"{key}.{name}", item, depth + 1) for name, item in items}
    if isinstance(value, list | tuple | range):
        return [_plain(f"{key}[{i}]", item, depth + 1) for i, item in enumerate(value)]
    if callable(value) and (key.isidentifier() or key == "env_args.key"):
        return name_of(value)
    problem = f"a run can't record an object of type {type(value).__name__}."
    if key == "env":
        problem = "a run makes several copies, so give its class or a function that makes one."
    elif key.startswith("env_args"):
        problem += " Hand it over in a function, as in env=lambda: MyEnv(...)."
    raise ConfigError(f"Can't use '{key}', set in the call: {problem}")
