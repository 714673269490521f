"""Reading keys from YAML files and the command line, remembering where each was set."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml

from marl.config import verbatim
from marl.core.errors import ConfigError

T = TypeVar("T")

MAX_BYTES = 100_000
MAX_DEPTH = 16
MAX_VALUES = 10_000
MAX_CHARACTERS = 2_000_000  # once aliases are expanded
CHECKPOINT = "in the checkpoint"
COMMAND_LINE = "on the command line"

# A second value for one of these may not be meant to undo the first, which names a whole file.
_CHOICES = ("config", "env", "env_args.key")
_UNTAGGED = "?"
_MERGE = verbatim.marked_key("<<")
_COLLECTION_TAGS = ("map", "seq", "python/tuple")  # Sacred hands a tuple on as a list
_JSON_WORDS = {"Infinity": ".inf", "-Infinity": "-.inf", "NaN": ".nan"}


class Raw(str):
    """Text as typed, without quotes. The key's type decides what it means.

    YAML's own guesses would make ``5e-4`` text and a label ``no`` a boolean.
    """


class Unquoted(Raw):
    """The same from a file. Where no type is declared, it means what it does in YAML."""


@dataclass(frozen=True)
class Entry:
    value: Any
    origin: str  # completes "set ...", as in "in my.yaml, line 3"
    by_user: bool = True  # False for shipped presets and checkpoints
    replaces: tuple["Entry", ...] = ()  # earlier words that chose a preset or a file


Layer = dict[str, Entry]
"""Entries by dotted key, such as ``env_args.map_name``."""


def merge(*layers: dict[str, T]) -> dict[str, T]:
    """Later layers win, and their keys stand later."""
    merged: dict[str, T] = {}
    for layer in layers:
        for key, entry in layer.items():
            merged.pop(key, None)
            merged[key] = entry
    return merged


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nest(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The inverse of ``flatten``. Where a key is both a value and a mapping, the later wins."""
    nested: dict[str, Any] = {}
    for key, value in pairs:
        *parents, last = key.split(".")
        level = nested
        for parent in parents:
            if not isinstance(level.get(parent), dict):
                level[parent] = {}
            level = level[parent]
        level[last] = value
    return nested


def from_values(values: Mapping[str, Any], origin: str, by_user: bool = True) -> Layer:
    return {key: Entry(value, origin, by_user) for key, value in leaves(values)}


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """As ``flatten``, but an environment's arguments lose nothing by it."""
    for key, value in values.items():
        name = _joined(prefix, key)
        if isinstance(value, Mapping) and (value or not _is_argument(name)):
            yield from leaves(value, f"{name}.")
        else:
            yield name, value


def _joined(prefix: str, key: str) -> str:
    """Inside an argument, keys are data: ``1`` is a number, and ``a.b`` is one key."""
    if _under_env_args(prefix):
        return prefix + verbatim.path_segment(key)
    return prefix + _as_name(key)


def _as_name(key: str) -> str:
    try:
        return verbatim.key_as_name(key)
    except ValueError:
        return key  # refused later, as an unknown key


def _is_argument(name: str) -> bool:
    return _under_env_args(name) not in ("", "kwargs")


def _under_env_args(name: str) -> str:
    return f".{name}".partition(".env_args.")[2]  # in a sweep, a section's name comes first


def from_assignments(assignments: Iterable[str]) -> Layer:
    """Read ``key=value`` words. A bare word names a YAML or JSON file of keys, as in Sacred."""
    layers = [_from_word(word) for word in assignments if word]
    merged = merge(*layers)
    for key in merged.keys() & _CHOICES:
        *earlier, last = (layer[key] for layer in layers if key in layer)
        merged[key] = replace(last, replaces=tuple(earlier))
    return merged


def _from_word(word: str) -> Layer:
    key, equals, text = (piece.strip() for piece in word.partition("="))
    if key == "env_args" and text.startswith("{"):
        return from_values({key: parse_inline(text)}, COMMAND_LINE)
    if key and equals:
        quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
        return {key: Entry(text[1:-1] if quoted else Raw(text), COMMAND_LINE)}
    if word.lower().endswith((".yaml", ".yml", ".json")):
        return from_file(user_path(word))
    raise ConfigError(f"'{word}' is not of the form key=value, with no spaces around '='.")


def user_path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 - Path's raises on ~nobody


class Placed(NamedTuple):
    """A value in a file, with its line. The items of a mapping or a list are placed too."""

    value: Any
    line: int

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        return [item.plain() for item in self.value] if isinstance(self.value, list) else self.value


def placed_from_file(path: Path) -> Placed:
    root, walk = _read(path), _Walk(str(path), Unquoted, allow_repeats=True)
    return Placed(None, 1) if root is None else walk.placed(root, 1, 0)


def _read(path: Path) -> yaml.Node | None:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Can't read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise ConfigError(f"Can't read {str(path)!r}: {error}.") from error
    return _compose(content, str(path))


def from_file(path: Path, by_user: bool = True, allow_repeats: bool = False) -> Layer:
    """With ``allow_repeats``, a key may stand twice if its value is the same."""
    if (root := _read(path)) is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError(f"{path} must hold lines of the form 'key: value'.")
    walk = _Walk(str(path), Unquoted, allow_repeats)
    return {
        key: Entry(value, f"in {path}, line {line}", by_user)
        for key, value, line in walk.leaves(root)
    }


def parse_inline(text: str) -> Any:
    """A list or mapping typed on one line, with its scalars left ``Raw``."""
    root = _compose(text.encode("utf-8", "replace"), "the value")
    return None if root is None else _Walk("the value", Raw).value(root, 0)


class _Loader(yaml.BaseLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return _UNTAGGED  # so that a tag that was written shows


def _compose(content: bytes, source: str) -> yaml.Node | None:
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{source} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        return yaml.compose(content, Loader=_Loader)  # it detects UTF-8 and UTF-16
    except RecursionError:
        raise ConfigError(f"{source} is nested deeper than {MAX_DEPTH} levels.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Use spaces in place of tabs." if "'\\t'" in str(error.problem) else ""
        raise ConfigError(f"{source}{line} is not valid YAML: {error.problem}.{hint}") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"{source} is not text in UTF-8 or UTF-16. Save it as UTF-8.") from error
    except (ValueError, OverflowError) as error:  # from an escape such as "\UFFFFFFFF"
        raise ConfigError(f"{source} is not valid YAML: {error}.") from error


Children = dict[str, tuple[yaml.Node, int]]
"""A mapping's values by key, each with its line."""


class _Walk:
    """One pass over a document, bounded because aliases can make a small file expand forever."""

    def __init__(self, source: str, unquoted: type[Raw], allow_repeats: bool = False) -> None:
        self.source = source
        self.unquoted = unquoted
        self.allow_repeats = allow_repeats
        self.words = _JSON_WORDS if source.lower().endswith(".json") else {}
        self.n_values = self.n_characters = 0

    def leaves(
        self, node: yaml.MappingNode, prefix: str = "", depth: int = 0
    ) -> Iterator[tuple[str, Any, int]]:
        for key, (child, line) in self.children(node, depth).items():
            name = _joined(prefix, key)
            self.count_text(name)
            if isinstance(child, yaml.MappingNode) and (child.value or not _is_argument(name)):
                yield from self.leaves(child, f"{name}.", depth + 1)
            else:
                yield name, self.value(child, depth + 1), line

    def value(self, node: yaml.Node, depth: int) -> Any:
        if isinstance(node, yaml.MappingNode):
            children = self.children(node, depth).items()
            return {key: self.value(child, depth + 1) for key, (child, _) in children}
        self.count(depth)
        if isinstance(node, yaml.ScalarNode):
            return self.scalar(node)
        self.tag(node, _COLLECTION_TAGS)
        return [self.value(child, depth + 1) for child in node.value]

    def placed(self, node: yaml.Node, line: int, depth: int) -> Placed:
        if isinstance(node, yaml.MappingNode):
            children = self.children(node, depth).items()
            return Placed({_as_name(k): self.placed(*c, depth + 1) for k, c in children}, line)
        if isinstance(node, yaml.ScalarNode):
            return Placed(self.value(node, depth), line)
        self.count(depth)
        self.tag(node, _COLLECTION_TAGS)
        return Placed([self.placed(c, c.start_mark.line + 1, depth + 1) for c in node.value], line)

    def scalar(self, node: yaml.ScalarNode) -> Any:
        self.count_text(node.value)
        tag = self.tag(node, ("str", *verbatim.SCALAR_TYPES))
        if tag == _UNTAGGED and not node.style:
            return self.unquoted(self.words.get(node.value, node.value))
        if tag in (_UNTAGGED, "str"):
            # JSON writes an emoji as two escapes, which PyYAML leaves apart.
            return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        try:
            return verbatim.read_scalar(node.value, tag)
        except ValueError as error:
            raise self.fault(node, str(error)) from error

    def key(self, node: yaml.Node) -> str:
        """Marked, if YAML takes it for anything but text."""
        if not isinstance(node, yaml.ScalarNode):
            raise self.fault(node, "a key must be a name.")
        key = self.scalar(node)
        if not isinstance(key, str):
            return str(*verbatim.recorded({key: None}))
        is_special = isinstance(key, Raw) and (key == "<<" or verbatim.type_of(key) != "str")
        return verbatim.marked_key(node.value) if is_special else str(key)

    def children(self, node: yaml.MappingNode, depth: int) -> Children:
        self.count(depth)
        self.tag(node, _COLLECTION_TAGS)
        found: Children = {}
        for key_node, child in node.value:
            key, line = self.key(key_node), key_node.start_mark.line + 1
            may_repeat = self.allow_repeats and isinstance(child, yaml.ScalarNode)
            if key in found and not (may_repeat and found[key][0].value == child.value):
                raise ConfigError(
                    f"{self.source} gives '{key_node.value}' twice, "
                    f"on lines {found[key][1]} and {line}."
                )
            found[key] = child, line
        if _MERGE not in found:
            return found
        return merge(self.merged(*found.pop(_MERGE), depth + 1), found)

    def merged(self, node: yaml.Node, line: int, depth: int) -> Children:
        """The keys that ``<<: *name`` or ``<<: [*first, *second]`` brings. The earlier wins."""
        brought: Children = {}
        for source in reversed(node.value) if isinstance(node, yaml.SequenceNode) else [node]:
            if not isinstance(source, yaml.MappingNode):
                raise ConfigError(f"{self.source}, line {line}: '<<' must be given keys to merge.")
            brought = merge(brought, self.children(source, depth))
            self.count(depth, len(brought))
        return brought

    def tag(self, node: yaml.Node, known: tuple[str, ...]) -> str:
        if (tag := node.tag.removeprefix(verbatim.YAML_TAG)) not in (_UNTAGGED, *known):
            written = node.tag.replace(verbatim.YAML_TAG, "!!")
            raise self.fault(node, f"expected text, a number, a list or keys, not {written}.")
        return str(tag)

    def fault(self, node: yaml.Node, problem: str) -> ConfigError:
        return ConfigError(f"{self.source}, line {node.start_mark.line + 1}: {problem}")

    def count_text(self, text: str) -> None:
        self.n_characters += len(text) + 1
        if self.n_characters > MAX_CHARACTERS:
            raise ConfigError(f"{self.source} holds more than {MAX_CHARACTERS:,} characters.")

    def count(self, depth: int, n_values: int = 1) -> None:
        self.n_values += n_values
        if depth > MAX_DEPTH:
            raise ConfigError(f"{self.source} is nested deeper than {MAX_DEPTH} levels.")
        if self.n_values > MAX_VALUES:
            raise ConfigError(f"{self.source} holds more than {MAX_VALUES:,} values.")
