"""Checking the values of Sacred's flags, which Sacred itself meets with tracebacks."""

import logging
import math
from collections.abc import Callable
from typing import Any

from marl.core.errors import ConfigError


def _is_number(text: str, above: float = -math.inf) -> bool:
    try:
        return above < float(text) < math.inf
    except ValueError:
        return False


_LEVELS = "DEBUG, INFO, WARNING, ERROR, CRITICAL or a number"
_TAKES: dict[str, tuple[str, Callable[[str], bool]]] = {
    "--loglevel": (_LEVELS, lambda x: x.isdecimal() or x.upper() in logging.getLevelNamesMapping()),
    "--capture": ("no, sys or fd", lambda x: x in ("no", "sys", "fd")),
    "--beat-interval": ("a number of seconds above 0", lambda x: _is_number(x, above=0)),
    "--priority": ("a number", _is_number),
}


def check_flags(options: dict[str, Any]) -> None:
    """It also puts the level in capitals, as Sacred needs it."""
    for flag, (expected, is_valid) in _TAKES.items():
        if options[flag] is not None and not is_valid(options[flag]):
            raise ConfigError(f"{flag} takes {expected}, not '{options[flag]}'.")
    options["--loglevel"] = options["--loglevel"] and options["--loglevel"].upper()
