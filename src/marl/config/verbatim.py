"""Values for other people's code: as PyYAML reads them, and as a run records them.

A record is JSON for Sacred, and its keys are joined with dots. What can't stand there as it is,
such as the key ``1``, the key ``a.b`` or infinity, is written as text behind ``MARK``.
"""

import json
import math
import re
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

MARK = "!yaml "
YAML_TAG = "tag:yaml.org,2002:"
SCALAR_TYPES = ("null", "bool", "int", "float", "timestamp")
MAX_DIGITS = 250  # so that a float can hold it, in any base

_SACRED_MARK = "json://"  # before the keys of Sacred's own records that are not text
_UNFIT_KEY = re.compile(rf"[.=]|^(\$|py/|{_SACRED_MARK}|$)")
# JSON may hold these bare, but YAML, which reads our records back, refuses or changes them.
_UNFIT_TEXT = re.compile(f"^{MARK}|[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_EXPONENT = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)[eE][-+]?[0-9]+")


def type_of(text: str) -> str:
    """What YAML takes unquoted ``text`` for. ``5e-4`` is a number, though not to PyYAML."""
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))
    if (name := tag.removeprefix(YAML_TAG)) in SCALAR_TYPES:
        return name
    return "float" if _EXPONENT.fullmatch(text) else "str"


def read_scalar(text: str, kind: str | None = None) -> Any:
    """The value of unquoted ``text``, or ValueError."""
    kind = kind or type_of(text)
    if kind != "str" and len(text) > MAX_DIGITS:
        raise ValueError(f"a number may have at most {MAX_DIGITS:,} digits.")
    try:
        node = yaml.ScalarNode(YAML_TAG + kind, str(text))
        return yaml.constructor.SafeConstructor().construct_object(node)
    except (ValueError, OverflowError, LookupError, AttributeError) as error:
        raise ValueError(
            f"'{text}' is no valid {kind}. If it is text, put it in quotes."
        ) from error


def read_text(text: str) -> Any:
    """Quoted text is itself, unless a record has marked it."""
    if not text.startswith(MARK):
        return text
    text = text.removeprefix(MARK)
    return json.loads(text) if text.startswith('"') else read_scalar(text)


def read_key(key: str) -> Any:
    key = path_segment(key) if key.startswith(_SACRED_MARK) else key
    return read_text(unquote(key)) if key.startswith(MARK) else key


def key_as_name(key: str) -> str:
    """Where only a name can stand, ``1`` and ``on`` are names too."""
    if not key.startswith(MARK):
        return key
    text = unquote(key.removeprefix(MARK))
    return text if type_of(text) != "str" else str(read_key(key))


def marked_key(text: str) -> str:
    return MARK + re.sub("[%.=]", lambda found: f"%{ord(found[0]):02X}", text)


def path_segment(key: str) -> str:
    """A key from a file or a record, fit to be joined with dots."""
    if key.startswith(_SACRED_MARK):
        return marked_key(key.removeprefix(_SACRED_MARK))
    return key if key.startswith(MARK) and "." not in key else _recorded_key(key)


def recorded(value: Any) -> Any:
    """``value`` in a form that Sacred and JSON keep, and from which it is read back."""
    if isinstance(value, dict):
        return {_recorded_key(key): recorded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [recorded(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    unfit = (
        isinstance(value, date)
        or (isinstance(value, float) and not math.isfinite(value))
        or (isinstance(value, str) and _UNFIT_TEXT.search(value))
    )
    return MARK + _written(value) if unfit else value


def _recorded_key(key: Any) -> str:
    if isinstance(key, str) and not (_UNFIT_KEY.search(key) or _UNFIT_TEXT.search(key)):
        return key
    return marked_key(_written(key))


def _written(scalar: Any) -> str:
    if isinstance(scalar, date):
        return scalar.isoformat()
    if isinstance(scalar, float) and not math.isfinite(scalar):
        return str(scalar).replace("inf", ".inf").replace("nan", ".nan")
    return json.dumps(scalar)
