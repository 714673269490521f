"""Joining ``key={a: 1}``, ``key.b=2`` and a file's nested lines into one mapping."""

from typing import Any

from marl.config.coerce import coerce, is_nothing
from marl.config.sources import MAX_DEPTH, Raw, leaves, parse_inline
from marl.config.verbatim import key_as_name, read_key


def gather(mapping: dict[str, Any], path: str, value: Any, kind: Any, key: str) -> None:
    """Lay ``value`` over ``mapping``, the value of ``key``, whose items are of ``kind``.

    ``path`` is what follows ``key`` in the value's name: nothing, or as in ``.a.b``.
    """
    if path:
        _put(mapping, path.split(".")[1:], value, kind)
    elif is_nothing(value):
        mapping.clear()
    else:
        given = parse_inline(value) if isinstance(value, Raw) else value
        if not isinstance(given, dict):
            raise ValueError(f"expected keys and values, not {given!r}.")
        for name, item in leaves(given, f"{key}."):
            gather(mapping, name.removeprefix(key), item, kind, key)


def _put(mapping: dict[Any, Any], segments: list[str], value: Any, kind: Any) -> None:
    if len(segments) > MAX_DEPTH:
        raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels.")
    if kind is not Any:  # the items' own type says what may lie deeper
        for segment in reversed(segments[1:]):
            value = {segment: value}
        name, item = key_as_name(segments[0]), coerce(value, kind)
        earlier = mapping.get(name)
        mapping[name] = earlier | item if isinstance(earlier, dict) and segments[1:] else item
        return
    key = key_as_name(segments[0])
    for segment in segments[1:]:
        if not isinstance(mapping.get(key), dict):
            mapping[key] = {}
        mapping = mapping[key]
        key = _typed_as(segment, mapping) if type(value) is Raw else read_key(segment)
    if value != {} or not isinstance(mapping.get(key), dict):  # a file's mappings are merged
        mapping[key] = coerce(value, Any)


def _typed_as(segment: str, mapping: dict[Any, Any]) -> Any:
    """``table.1=b`` reaches the key 1, where there is one."""
    key = read_key(segment)
    return int(key) if type(key) is str and key.isdecimal() and int(key) in mapping else key
