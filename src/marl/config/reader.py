"""Filling settings dataclasses from merged entries."""

from collections.abc import Iterator
from dataclasses import MISSING, Field, field, fields, is_dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

from marl.config import per_agent
from marl.config.coerce import check_limits, coerce, is_nothing
from marl.config.constructors import makes_env
from marl.config.mappings import gather
from marl.config.plain_modules import PlainModule, is_plain_module, names_used_by
from marl.config.sources import CHECKPOINT, Entry, Layer
from marl.config.verbatim import recorded
from marl.core.catalog import ENVIRONMENTS, REGISTRIES
from marl.core.errors import ConfigError, SettingError, nearest
from marl.core.held import Held
from marl.core.registry import Registry
from marl.core.settings import KeyInfo, Part, settings_class

T = TypeVar("T")
ENV_PREFIX = "env_args."
_MADE_ENV = "marl.envs.adapters.made:MadeEnv"


def run_key(default: Any, doc: str) -> Any:
    """A field of an environment's settings that holds the run's key of the same name."""
    return field(default=default, metadata={"key": KeyInfo(doc), "prefix": ""})


class Key(NamedTuple):
    """One field of a settings class, under its full name."""

    name: str
    field: Field[Any]
    kind: Any
    info: KeyInfo

    @property
    def is_group(self) -> bool:
        return self.info.registry is None and is_dataclass(self.kind)

    @property
    def prefix_under(self) -> str:
        return ENV_PREFIX if self.info.registry is ENVIRONMENTS else ""

    @property
    def default(self) -> Any:
        if self.info.registry:
            return self.info.default_name
        factory = self.field.default_factory
        return self.field.default if factory is MISSING else factory()

    def matches(self, name: str) -> bool:
        within = get_origin(self.kind) is dict and name.startswith(f"{self.name}.")
        return within or name in (self.name, self.info.alias)


@cache
def keys_of(settings: type, prefix: str = "") -> tuple[Key, ...]:
    """The fields of a settings class, groups included as they stand."""
    kinds = get_type_hints(settings)
    return tuple(
        Key(
            own.metadata.get("prefix", prefix) + own.name,
            own,
            kinds[own.name],
            own.metadata.get("key", KeyInfo()),
        )
        for own in fields(settings)
    )


def flat_keys_of(settings: type, prefix: str = "") -> Iterator[Key]:
    """The keys of a settings class and of its groups."""
    for key in keys_of(settings, prefix):
        yield from flat_keys_of(key.kind, prefix) if key.is_group else [key]


class Reader:
    """Reads settings, and keeps every value that it read in ``values``, fit for JSON."""

    def __init__(self, entries: Layer) -> None:
        self.entries = entries
        self.values: dict[str, Any] = {}

    def read(self, settings: type[T], prefix: str = "") -> T:
        values = {
            key.field.name: self.read(key.kind, prefix) if key.is_group else self._read_key(key)
            for key in keys_of(cast(type, settings), prefix)
        }
        try:
            return settings(**values)
        except SettingError as error:
            names = [prefix + name.removeprefix(prefix) for name in (error.key, *error.also)]
            given = [name for name in self.entries if name in names]
            raise self.located((given or names[:1])[-1], error.problem) from error

    def check_names(self, settings: type, others: bool = True) -> list[str]:
        """Refuse unknown keys. Those of ``others``, components not in use, only earn a notice."""
        in_use = list(self._keys_in_use(settings, ""))
        notices = []
        for name, entry in self.entries.items():
            if any(key.matches(name) for key in in_use):
                continue
            if name == ENV_PREFIX[:-1] and is_nothing(entry.value):
                continue  # a heading with nothing but comments under it
            if entry.origin == CHECKPOINT:
                continue  # it served a component that this run has replaced
            if not others or name.startswith(ENV_PREFIX) or name not in component_keys():
                raise ConfigError(f"Unknown key '{name}', set {entry.origin}.{_hint(name, in_use)}")
            if entry.by_user:
                notices.append(no_effect(name, entry))
        return notices

    def located(self, name: str, problem: str) -> ConfigError:
        """An error that says where ``name`` was set."""
        entry = self.entries.get(name)
        where = f", set {entry.origin}" if entry else ""
        return ConfigError(f"Can't use '{name}'{where}: {problem}")

    def _keys_in_use(self, settings: type, prefix: str) -> Iterator[Key]:
        for key in flat_keys_of(settings, prefix):
            yield key
            if (registry := key.info.registry) and (chosen := self._choose(key, registry)):
                yield from self._keys_in_use(settings_class(chosen[1]), key.prefix_under)
                if registry.adapter and is_plain_module(chosen[1]):
                    yield from self._args_of(chosen[1])

    def _args_of(self, component: type) -> Iterator[Key]:
        """The keys that a class written for PyMARL may read: ours, and any others that are set."""
        names = names_used_by(component)
        for name in sorted(names | {"hidden_dim"} if "rnn_hidden_dim" in names else names):
            keys = [key for key in component_keys().get(name, []) if not key.info.registry]
            if keys and all(key.default == keys[0].default for key in keys):
                yield keys[0]
            elif name in self.entries:
                yield Key(name, field(), Any, KeyInfo())

    def _read_plain_module(self, component: type) -> PlainModule:
        args = {key.name: self._value(key, key.kind) for key in self._args_of(component)}
        self.values = {name: recorded(value) for name, value in args.items()} | self.values
        if "hidden_dim" in args:
            args.setdefault("rnn_hidden_dim", args["hidden_dim"])
        return PlainModule(component, args)

    def _read_key(self, key: Key) -> Any:
        if registry := key.info.registry:
            chosen = self._choose(key, registry)
            self.values[key.name] = chosen and _plain(chosen[0])
            if chosen and registry.adapter and is_plain_module(chosen[1]):
                settings = self._read_plain_module(chosen[1])
                return Part(chosen[0], registry.load(registry.adapter), settings)
            return chosen and Part(*chosen, self.read(settings_class(chosen[1]), key.prefix_under))
        value = self._value(key, key.kind)
        holds_data = key.kind is Any or get_origin(key.kind) is dict
        self.values[key.name] = recorded(value) if holds_data else _plain(value)
        return value

    def _choose(self, key: Key, registry: Registry) -> tuple[str, type] | None:
        optional = get_origin(key.kind) is not Part and key.kind is not Part
        name = self._value(key, str | None if optional else str)
        if name is None and optional:
            return None
        try:
            component = registry.load(name or "")
        except ConfigError as error:
            raise self.located(key.name, str(error)) from error
        if registry is ENVIRONMENTS and makes_env(component):
            component = ENVIRONMENTS.load(_MADE_ENV)
        if not isinstance(component, type) or not is_dataclass(settings_class(component)):
            raise self.located(key.name, "it must be a class whose Settings is a dataclass.")
        if name not in registry.built_in and (problem := _misfit(component, registry)):
            raise self.located(key.name, problem)
        return name, component

    def _value(self, key: Key, kind: Any) -> Any:
        given = [(name, entry) for name, entry in self.entries.items() if key.matches(name)]
        if not given:
            if key.default is MISSING:
                raise ConfigError(f"'{key.name}' must be set. {key.info.doc}".strip())
            return key.default
        name, entry = given[-1]
        rival = self.entries.get(key.info.yields_to or "")
        if rival and rival.by_user and not entry.by_user:
            return key.default
        try:
            if get_origin(kind) is dict:
                value: Any = {}
                for name, entry in given:
                    within = name.removeprefix(key.name) if name != key.info.alias else ""
                    gather(value, within, entry.value, get_args(kind)[1], key.name)
            else:
                value = coerce(per_agent.for_team(key.name, entry.value, 1), kind)
            check_limits(value, key.info)
        except (ValueError, ConfigError) as error:
            raise self.located(name, str(error)) from error
        return value


def _misfit(component: type, registry: Registry) -> str | None:
    """Why it can't be such a part. A class of no known kind will do, if it has the methods."""
    is_plain = is_plain_module(component)
    if not registry.base or (is_plain and registry.adapter):
        return None
    base = resolve_name(registry.base)
    if issubclass(component, base):
        lacking = ", ".join(sorted(getattr(component, "__abstractmethods__", ())))
        return f"{component.__name__} must define {lacking}." if lacking else None
    bases = (*(other.base for other in REGISTRIES), "marl:ValueCritic", "marl:ActionCritic")
    kinds = tuple(map(resolve_name, filter(None, bases)))
    has_methods = all(hasattr(component, name) for name in base.__abstractmethods__)
    if has_methods and not (is_plain or issubclass(component, kinds)):
        return None
    return f"it must be a subclass of {registry.base.replace(':', '.')}."


def no_effect(name: str, entry: Entry) -> str:
    return f"'{name}', set {entry.origin}, has no effect in this run."


@cache
def component_keys() -> dict[str, list[Key]]:
    """The flat keys of every built-in component, by name. This imports them all."""
    found: dict[str, list[Key]] = {}
    for registry in REGISTRIES:
        for name in registry.built_in if registry is not ENVIRONMENTS else ():
            for key in flat_keys_of(settings_class(registry.load(name))):
                found.setdefault(key.name, []).append(key)
    return found


def _hint(name: str, in_use: list[Key]) -> str:
    if name == "seeds":
        return " Only a training command or marl.train takes it, and a sweep has --seeds."
    names = [key.name for key in in_use]
    bare = name.rpartition(".")[2]
    for misplaced in (bare, ENV_PREFIX + bare):
        if misplaced in names:
            return f" Did you mean '{misplaced}'?"
    if not name.startswith(ENV_PREFIX):
        return nearest(name, ["config", *names])
    own = [known.removeprefix(ENV_PREFIX) for known in names if known.startswith(ENV_PREFIX)]
    listed = f" This environment takes: {', '.join(own) or 'no keys'}."
    return nearest(bare, own).replace(" '", f" '{ENV_PREFIX}") + listed


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Held):
        return str.__str__(value)  # its name alone
    return str(value) if isinstance(value, Path) else value
