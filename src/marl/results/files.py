"""Reading Sacred's JSON files: as plain data, in part, and even if they were cut short."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

# Sacred indents by two spaces and a JSON string holds no raw line break, so each top-level key,
# and nothing else, follows this. That finds one statistic without parsing the other thirty.
_KEY_START = b'\n  "'
_ENTRY = re.compile(rb'\n  ("(?:[^"\\\n]|\\.)*"): ')
_UNREADABLE = (ValueError, RecursionError)


class JsonFile:
    """A JSON object on disk. A missing file is empty; a damaged one has its whole entries."""

    def __init__(self, path: Path) -> None:
        try:
            self._content = path.read_bytes()
        except OSError:
            self._content = b""
        as_sacred_writes = self._content[1:8].lstrip(b"\r").startswith(_KEY_START)
        self._whole = None if as_sacred_writes else self.entries()

    def entries(self) -> dict[str, Any]:
        with suppress(*_UNREADABLE):
            whole = json.loads(self._content)
            return whole if isinstance(whole, dict) else {}
        found = {}
        for match in _ENTRY.finditer(self._content):
            with suppress(*_UNREADABLE):
                found[json.loads(match[1])] = self._value_at(match.end())
        return found

    def keys(self) -> set[str]:
        if self._whole is not None:
            return set(self._whole)
        return {key for match in _ENTRY.finditer(self._content) if (key := _text(match[1]))}

    def get(self, key: str) -> Any:
        if self._whole is not None:
            return self._whole.get(key)
        start = b"\n  " + json.dumps(key).encode() + b": "
        if (at := self._content.rfind(start)) >= 0:
            with suppress(*_UNREADABLE):
                return self._value_at(at + len(start))
        return None

    def _value_at(self, start: int) -> Any:
        end = self._content.find(_KEY_START, start)
        text = self._content[start : end if end >= 0 else None].decode()
        value, length = json.JSONDecoder().raw_decode(text)
        if length == len(text) and isinstance(value, int | float):
            raise ValueError("More digits may have followed.")
        return value


def _text(quoted: bytes) -> str | None:
    with suppress(ValueError):
        return str(json.loads(quoted))
    return None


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
