"""Reading Sacred's JSON files: as plain data, and even if they were cut short."""

import json
import math
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jiter


def read_json(path: Path) -> dict[str, Any]:
    """A JSON object on disk. A missing file is empty; one cut short has its whole entries."""
    # jiter is four times as fast as json, but refuses the escapes of names that were not UTF-8.
    for parse in (partial(jiter.from_json, cache_mode="keys"), json.loads, _before_the_cut):
        with suppress(OSError, ValueError, RecursionError):
            return mapping(parse(path.read_bytes()))
    return {}


def _before_the_cut(content: bytes) -> dict[str, Any]:
    """Sacred indents by two spaces, so the last line that starts so begins the broken entry."""
    return mapping(json.loads(content.rpartition(b'\n  "')[0].rstrip(b",\r") + b"}"))


def plain(value: Any) -> Any:
    """Without jsonpickle's wrapping of NumPy scalars and tuples. No object is ever restored."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "py/tuple" in value:
        return plain(value["py/tuple"])
    if "py/object" in value and "value" in value:
        return plain(value["value"])
    return {key: plain(item) for key, item in value.items()}


def number(value: Any) -> float:
    """NaN for what is no number, such as a pickled tensor."""
    if isinstance(value, dict):
        value = value.get("value")
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
