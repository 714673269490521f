"""Reading keys from YAML files and the command line, remembering where each was set."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml

from marl.core.errors import ConfigError

T = TypeVar("T")

MAX_BYTES = 100_000
MAX_DEPTH = 16
MAX_VALUES = 10_000
CHECKPOINT = "in the checkpoint"
COMMAND_LINE = "on the command line"


class Raw(str):
    """Text as typed, without quotes. The key's type decides what it means.

    YAML's own guesses would make ``5e-4`` text and a label ``no`` a boolean.
    """


@dataclass(frozen=True)
class Entry:
    value: Any
    origin: str  # completes "set ...", as in "in my.yaml, line 3"
    by_user: bool = True  # False for shipped presets and checkpoints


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
    return {key: Entry(value, origin, by_user) for key, value in flatten(values)}


def from_assignments(assignments: Iterable[str]) -> Layer:
    """Read ``key=value`` words. A bare word names a YAML or JSON file of keys, as in Sacred."""
    layers = []
    for word in filter(None, assignments):
        key, equals, text = (piece.strip() for piece in word.partition("="))
        if key == "env_args" and text.startswith("{"):
            layers.append(from_values({key: parse_inline(text)}, COMMAND_LINE))
        elif key and equals:
            quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
            layers.append({key: Entry(text[1:-1] if quoted else Raw(text), COMMAND_LINE)})
        elif word.lower().endswith((".yaml", ".yml", ".json")):
            layers.append(from_file(Path(word).expanduser()))
        else:
            raise ConfigError(f"'{word}' is not of the form key=value, with no spaces around '='.")
    return merge(*layers)


def from_file(path: Path, by_user: bool = True, allow_repeats: bool = False) -> Layer:
    """With ``allow_repeats``, a key may stand twice if its value is the same."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Can't read {path}: {error.strerror}.") from error
    root = _compose(content, str(path))
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError(f"{path} must hold lines of the form 'key: value'.")
    return {
        key: Entry(value, f"in {path}, line {line}", by_user)
        for key, value, line in _Walk(str(path), allow_repeats).leaves(root)
    }


def parse_inline(text: str) -> Any:
    """A list or mapping typed on one line, with its scalars left ``Raw``."""
    root = _compose(text.encode("utf-8", "replace"), "the value")
    return None if root is None else _Walk("the value").value(root, 0)


def _compose(content: bytes, source: str) -> yaml.Node | None:
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{source} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        return yaml.compose(content, Loader=yaml.BaseLoader)  # it detects UTF-8 and UTF-16
    except RecursionError:
        raise ConfigError(f"{source} is nested deeper than {MAX_DEPTH} levels.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Use spaces in place of tabs." if "'\\t'" in str(error.problem) else ""
        raise ConfigError(f"{source}{line} is not valid YAML: {error.problem}.{hint}") from error
    except yaml.YAMLError as error:
        raise ConfigError(f"{source} is not text in UTF-8 or UTF-16. Save it as UTF-8.") from error


Children = dict[str, tuple[yaml.Node, int]]
"""A mapping's values by key, each with its line."""


class _Walk:
    """One pass over a document, bounded because aliases can make a small file expand forever."""

    def __init__(self, source: str, allow_repeats: bool = False) -> None:
        self.source = source
        self.allow_repeats = allow_repeats
        self.n_values = 0

    def leaves(
        self, node: yaml.MappingNode, prefix: str = "", depth: int = 0
    ) -> Iterator[tuple[str, Any, int]]:
        for key, (child, line) in self.children(node, depth).items():
            if isinstance(child, yaml.MappingNode):
                yield from self.leaves(child, f"{prefix}{key}.", depth + 1)
            else:
                yield prefix + key, self.value(child, depth + 1), line

    def value(self, node: yaml.Node, depth: int) -> Any:
        if isinstance(node, yaml.MappingNode):
            children = self.children(node, depth).items()
            return {key: self.value(child, depth + 1) for key, (child, _) in children}
        self.count(depth)
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else Raw(node.value)
        return [self.value(child, depth + 1) for child in node.value]

    def children(self, node: yaml.MappingNode, depth: int) -> Children:
        self.count(depth)
        found: Children = {}
        for key, child in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{self.source}, line {line}: a key must be a name.")
            may_repeat = self.allow_repeats and isinstance(child, yaml.ScalarNode)
            if key.value in found and not (may_repeat and found[key.value][0].value == child.value):
                raise ConfigError(
                    f"{self.source} gives '{key.value}' twice, "
                    f"on lines {found[key.value][1]} and {line}."
                )
            found[key.value] = child, line
        return merge(self.merged(*found.pop("<<"), depth + 1), found) if "<<" in found else found

    def merged(self, node: yaml.Node, line: int, depth: int) -> Children:
        """The keys that ``<<: *name`` or ``<<: [*first, *second]`` brings. The earlier wins."""
        brought: Children = {}
        for source in reversed(node.value) if isinstance(node, yaml.SequenceNode) else [node]:
            if not isinstance(source, yaml.MappingNode):
                raise ConfigError(f"{self.source}, line {line}: '<<' must be given keys to merge.")
            brought = merge(brought, self.children(source, depth))
            self.count(depth, len(brought))
        return brought

    def count(self, depth: int, n_values: int = 1) -> None:
        self.n_values += n_values
        if depth > MAX_DEPTH:
            raise ConfigError(f"{self.source} is nested deeper than {MAX_DEPTH} levels.")
        if self.n_values > MAX_VALUES:
            raise ConfigError(f"{self.source} holds more than {MAX_VALUES:,} values.")
