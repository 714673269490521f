"""The values that one key takes: a list, or draws from a distribution."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from marl.config.coerce import coerce
from marl.config.sources import Raw, parse_inline
from marl.core.errors import nearest

DISTRIBUTIONS = ("uniform", "loguniform", "integer")
DIGITS = 4  # of a drawn number, so that it can be read in a legend and typed again
_CALL = re.compile(r"(\w+)\s*\((.*)\)")

Draw = Callable[[float], Any]
"""Turns a uniform random number from [0, 1) into a value."""


def _between(name: str, low: float, high: float, share: float) -> float:
    if name == "integer":
        return low + int(share * (high - low + 1))
    if name == "uniform":
        value, scale = low + share * (high - low), high - low
    else:
        value = math.exp(math.log(low) + share * (math.log(high) - math.log(low)))
        scale = min(value, high - low)
    return min(max(round(value, DIGITS - 1 - math.floor(math.log10(scale))), low), high)


def listed(value: Any) -> list[Any]:
    """From a YAML list, ``a,b`` or ``[a,b]``; or ValueError."""
    if isinstance(value, Raw):
        if (call := _CALL.fullmatch(value)) and call[1].lower() in DISTRIBUTIONS:
            raise ValueError("a grid takes a list. A distribution belongs under random.")
        value = parse_inline(f"[{value}]")
        if not isinstance(value, list):
            raise ValueError("expected values with commas between them.")
        if len(value) == 1 and isinstance(value[0], list):
            value = value[0]
    options = value if isinstance(value, list) else [value]
    if not options:
        raise ValueError("it has no values.")
    return options


def drawn(value: Any) -> Draw:
    """From ``name(low, high)`` or a list; or ValueError."""
    call = _CALL.fullmatch(value) if isinstance(value, str) else None
    if not call:
        options = listed(value)
        if len(options) == 1 and not isinstance(value, list):
            raise ValueError("expected a list, or a distribution such as loguniform(1e-4, 1e-2).")
        return lambda share: options[int(share * len(options))]
    name, bounds = call[1].lower(), call[2].split(",")
    if name not in DISTRIBUTIONS:
        raise ValueError(
            f"'{name}' is not among {', '.join(DISTRIBUTIONS)}.{nearest(name, DISTRIBUTIONS)}"
        )
    if len(bounds) != 2:
        raise ValueError(f"{name} takes two numbers, the lowest and the highest.")
    low, high = (coerce(bound.strip(), int if name == "integer" else float) for bound in bounds)
    if not 0 < float(high) - float(low) < math.inf:
        raise ValueError(f"the lowest value comes first, and {low:g} is not below {high:g}.")
    if name == "loguniform" and low <= 0:
        raise ValueError("loguniform takes numbers above 0.")
    return partial(_between, name, low, high)
