"""How a component declares its configuration keys.

A component is a class whose ``Settings`` attribute is a frozen dataclass, and whose constructor
takes an instance of it first. Each field is one flat key, unless it is:

- a ``part``: the key names another component, whose own keys are then read too;
- a ``group``: another dataclass, of flat keys that several components share.

A field may be a bool, int, float, str, Path, Literal, ``tuple[X, ...]``, ``dict[str, X]``, Any,
or a union of these with None. Checks across fields raise ``SettingError`` in ``__post_init__``.
"""

from dataclasses import MISSING, dataclass, field
from typing import Any, Generic, TypeVar

from marl.core.registry import Registry, prefer_local

T = TypeVar("T")


@dataclass(frozen=True)
class KeyInfo:
    """What a field says of its key, beside type and default."""

    doc: str = ""
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None
    alias: str | None = None
    yields_to: str | None = None
    registry: Registry | None = None
    default_name: str | None = None


def setting(default: Any = MISSING, doc: str = "", **limits: Any) -> Any:
    """A key with its one-line description.

    ``limits`` are ``at_least``, ``above``, ``at_most``, ``below``; ``alias``, another spelling
    of the key, in full; and ``yields_to``, a key that this one overrules, unless the user set that
    one and only a preset this.
    """
    metadata = {"key": KeyInfo(doc, **limits)}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def part(registry: Registry, default: str | None, doc: str = "") -> Any:
    """A key that chooses a component from ``registry``."""
    return field(
        default_factory=lambda: None if default is None else Part.named(registry, default),
        metadata={"key": KeyInfo(doc, registry=registry, default_name=default)},
    )


def group(settings: type) -> Any:
    """The flat keys of another settings class."""
    return field(default_factory=settings)


@dataclass(frozen=True)
class NoSettings:
    """The settings of a component that has no keys."""


def settings_class(component: type) -> type:
    return getattr(component, "Settings", NoSettings)


@dataclass(frozen=True)
class Part(Generic[T]):
    """A chosen component with its settings, ready to build here or in another process."""

    name: str
    factory: type[T]
    settings: Any

    @staticmethod
    def named(registry: Registry, name: str, /, **values: Any) -> "Part[Any]":
        """The component ``name``, with its defaults except for ``values``."""
        factory = registry.load(name)
        return Part(name, factory, settings_class(factory)(**values))

    def build(self, *arguments: Any, **keywords: Any) -> T:
        factory: Any = self.factory
        return factory(self.settings, *arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return _empty_part, (self.name,), vars(self)


def _empty_part(name: str) -> Part[Any]:
    """Runs in a worker before pickle imports the class, which must be the one that we have."""
    if ":" in name:
        prefer_local(name.partition(":")[0])
    return object.__new__(Part)
