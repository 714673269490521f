"""Turning what a user typed into the type that a key declares."""

import math
import operator
import re
import shlex
from contextlib import suppress
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from marl.config import verbatim
from marl.config.sources import MAX_DEPTH, Raw, Unquoted, parse_inline, user_path
from marl.core.errors import nearest
from marl.core.settings import KeyInfo

_NOTHING = {"", "~", "null", "none"}
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_NAMES = {bool: "True or False", int: "a whole number", float: "a number", Path: "a path"}


def coerce(value: Any, kind: Any) -> Any:
    """``value`` as a ``kind``, or ValueError with the words that follow the key's name."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in (Any, object):
        return _guess(value)
    if origin is tuple:
        return tuple(coerce(item, arguments[0]) for item in _items(value))
    if origin is dict:
        if not isinstance(value, dict):
            raise ValueError(f"expected keys and values, not {value!r}.")
        return {key: coerce(item, arguments[1]) for key, item in value.items()}

    options = arguments if origin in (Union, UnionType) else (kind,)
    if NoneType in options:
        if is_nothing(value):
            return None
        options = tuple(option for option in options if option is not NoneType)
        if len(options) == 1:
            return coerce(value, options[0])
    for option in options:
        with suppress(ValueError, OverflowError):
            return _scalar(value, option)
    words = [str(word) for o in options if get_origin(o) is Literal for word in get_args(o)]
    expected = [_NAMES.get(o, "text") for o in options if get_origin(o) is not Literal] + words
    raise ValueError(
        f"expected {' or '.join(expected)}, not {value!r}.{nearest(str(value), words)}"
    )


def is_nothing(value: Any) -> bool:
    return value in (None, "") or (isinstance(value, Raw) and value.lower() in _NOTHING)


def check_limits(value: Any, info: KeyInfo) -> None:
    limits = (
        ("at least", info.at_least, operator.ge),
        ("above", info.above, operator.gt),
        ("at most", info.at_most, operator.le),
        ("below", info.below, operator.lt),
    )
    stated = [(words, limit, holds) for words, limit, holds in limits if limit is not None]
    for number in value if isinstance(value, tuple) else (value,):
        if isinstance(number, int | float) and not all(ok(number, at) for _, at, ok in stated):
            rule = " and ".join(f"{words} {limit}" for words, limit, _ in stated)
            raise ValueError(f"must be {rule}, not {number}.")


def _scalar(value: Any, kind: Any) -> Any:
    if value is None or isinstance(value, list | dict):
        raise ValueError
    text = str(value)
    if get_origin(kind) is Literal:
        for choice in get_args(kind):
            if str(choice).lower() == text.lower():
                return choice
    elif kind is str:
        return text
    elif kind is Path and text and "\0" not in text:
        # Absolute, so that a checkpoint's configuration holds from any working directory.
        return user_path(text).absolute()
    elif kind is bool and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    elif kind is float and math.isfinite(float(text)):
        return float(text)
    elif kind is int and float(text).is_integer():
        return int(float(text)) if re.search("[.eE]", text) else int(text)
    raise ValueError


def _items(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if is_nothing(value):
        return []
    if not isinstance(value, str):
        return [value]
    if value[0] + value[-1] in ("[]", "()"):
        return _items(parse_inline(f"[{value[1:-1]}]"))
    words = shlex.shlex(value, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""  # keep C:\Games whole
    try:
        return [Raw(word) for word in words]
    except ValueError as error:
        raise ValueError(f"a quotation mark is left open in {value!r}.") from error


def _guess(value: Any, depth: int = 0) -> Any:
    """For keys that are passed on to other libraries, where no type is declared.

    A file means what it does in YAML, and the command line what it does in Sacred.
    """
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels.")
    if isinstance(value, dict):
        return {verbatim.read_key(key): _guess(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_guess(item, depth + 1) for item in value]
    if isinstance(value, Unquoted):
        return verbatim.read_scalar(value)
    if not isinstance(value, Raw):
        return verbatim.read_text(value) if isinstance(value, str) else value
    if is_nothing(value):
        return None
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if value[0] + value[-1] in ("[]", "()"):
        return _guess(_items(value), depth)
    if value[0] + value[-1] == "{}":
        return _guess(parse_inline(value), depth)
    for number in (int, float):
        with suppress(ValueError):
            if math.isfinite(float(value)):
                return number(value)
    return str(value)


def stays_text(value: Any) -> bool:
    """Whether a word that looks like a constant is passed on as text, such as a file's ``None``."""
    if isinstance(value, Unquoted):
        looks_typed = value.lower() == "none" or value[:1] + value[-1:] == "()"
        return looks_typed and verbatim.type_of(value) == "str"
    return isinstance(value, Raw) and value.lower() in ("yes", "no", "on", "off")
