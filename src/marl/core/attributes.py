"""Saving what no ``state_dict`` covers: plain tensors, counters, generators, lists of modules.

The saved form says how the attributes differ from those just built. It is a tree of entries
``[kind, ...]``, in which None means "as built". So loading it never imports or makes a class of
the user's, and a number that was copied from a setting follows that setting.
"""

import copy
import zlib
from collections.abc import Iterable
from enum import Enum
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn

from marl.core import holdings, plain
from marl.core.holdings import CONTAINERS, contents, path_to
from marl.core.packing import encode
from marl.core.stateful import State

ATTRIBUTES = "(attributes)"
"""Its entry in a learner's state. No attribute can have this name."""

Entry = list[Any] | None
_ABSENT: Any = object()
_HOLDER = "(holder)"  # the path of the holder itself, to which a helper may point back


class Attributes:
    """The attributes of ``holder`` and of all that it holds, which must be just as built."""

    def __init__(self, holder: Any) -> None:
        self.holder, self.device = holder, torch.device("cpu")
        parts = holdings.attributes(holder)
        held = dict(holdings.walk(parts))
        self.marks = {path: _mark(value) for path, value in held.items()}
        self.built = {_HOLDER: holder} | holdings.registered(parts) | held
        self.changed: set[str] = set()  # saved from then on: a copy must hear of a change back
        self._lost: list[str] | None = None
        self._overridden, self._unused = list[str](), list[str]()
        self._told: set[str] = set()

    def save(self) -> State:
        parts = holdings.attributes(self.holder)
        saver = _Saver(self, parts)
        state = saver.attributes(parts, "", [name for name in self.built if name.isidentifier()])
        self._lost = saver.lost
        return state

    def load(self, state: State, names: Iterable[str] | None = None) -> None:
        """Call it after the holder's parts have loaded their own ``state_dict``."""
        loader = _Loader(self)
        chosen = state if names is None else {n: state[n] for n in names if n in state}
        loader.attributes(self.holder, chosen, "")
        self._overridden, self._unused = loader.overridden, loader.unused

    def follow(self, state: State) -> None:
        """``load`` for an acting copy, which keeps its generators and what only it has changed."""
        _Loader(self, is_copy=True).attributes(self.holder, state, "")

    def news(self) -> list[str]:
        """Lines for the user on what the last ``save`` or ``load`` found, each path once."""
        if self._lost is None:
            self.save()
        lines = []
        for paths, line in (
            (self._lost, "Checkpoints can't restore {}. See not_saved in docs/checkpoints.md."),
            (self._overridden, "Taken from the checkpoint, though built differently now: {}."),
            (
                self._unused,
                "Left out of the checkpoint's state, as this run does not build it: {}.",
            ),
        ):
            if new := [path for path in paths or () if path not in self._told]:
                lines.append(line.format(", ".join(new)))
                self._told.update(new)
        return lines


def _mark(value: Any) -> Any:
    """Enough to tell later whether ``value`` has changed."""
    if plain.is_array(value):
        data = plain.array_state(value)[0]
        data = data.cpu().numpy() if isinstance(data, torch.Tensor) else data
        return data.shape, zlib.crc32(data.tobytes())
    if isinstance(value, torch.optim.Optimizer):
        groups = value.param_groups
        return [{k: v for k, v in group.items() if type(v) in (int, float)} for group in groups]
    return list(contents(value))


def of_controller(controller: nn.Module) -> Attributes:
    """For a controller with no learner, under the name that a learner gives it."""
    return Attributes(SimpleNamespace(mac=controller))


class _NotBuiltError(Exception):
    """Only the user's code could make this value again."""


class _Saver:
    def __init__(self, start: Attributes, parts: dict[str, Any]) -> None:
        self.start, self.lost = start, list[str]()
        self.covered = holdings.owners({_HOLDER: start.holder} | holdings.registered(parts))
        self.owners, self.first_owners = dict(self.covered), holdings.owners(start.built)

    def attributes(self, held: dict[str, Any], path: str, before: list[str]) -> State:
        entries: State = {}
        for name in [*held, *(name for name in before if name not in held)]:
            at, n_owners = f"{path}.{name}" if path else name, len(self.owners)
            value = held[name] if name in held else self.start.built.get(at)
            try:
                if holdings.is_tool(value):
                    continue
                if entry := self.entry(value, at) if name in held else ["deleted"]:
                    entries[name] = entry
            except _NotBuiltError:
                self.lost.append(f"{at} ({type(value).__name__})")
                while len(self.owners) > n_owners:  # nothing may refer to what was left out
                    self.owners.popitem()
        return entries

    def entry(self, value: Any, path: str) -> Entry:
        built = self.start.built.get(path, _ABSENT)
        is_same, is_alike = value is built, type(value) is type(built)
        if plain.is_scalar(value):
            is_same = is_alike and value == built
            return self.unless(is_same, path, ["scalar", *plain.scalar_state(value)])
        if isinstance(value, Enum) and is_alike:
            return self.unless(is_same, path, ["member", self.entry(value.value, "")])
        if holdings.is_tool(value):
            if is_alike:
                return None
            raise _NotBuiltError
        if not isinstance(value, tuple | frozenset | Enum):
            owner = self.owners.setdefault(id(value), path)
            if owner != path:
                is_same &= self.start.built.get(owner) is value
                return self.unless(is_same, path, ["at", owner])
        if plain.is_array(value):
            is_constant = is_same and _mark(value) == self.start.marks.get(path)
            return ["array", plain.array_state(value), is_same, is_constant]
        if isinstance(value, plain.GENERATORS):
            return ["generator", plain.generator_state(value), is_same]
        if isinstance(value, CONTAINERS):
            return self.container(value, path, is_same, is_alike)
        if holdings.is_stateful(value) or holdings.is_helper(value):
            if not is_alike or self.first_owners[id(built)] != path:
                raise _NotBuiltError
            return self.instance(value, path)
        if type(value).__hash__ not in (None, object.__hash__, torch.Tensor.__hash__):
            if is_alike and value == built:  # what hashes by value can't change: a range, say
                return None
        elif is_same:
            self.lost.append(f"{path} ({type(value).__name__})")
            return None
        raise _NotBuiltError

    def unless(self, is_same: bool, path: str, entry: Entry) -> Entry:
        if is_same and path not in self.start.changed:
            return None
        if path in self.start.built:
            self.start.changed.add(path)
        return entry

    def container(self, value: Any, path: str, is_same: bool, is_alike: bool) -> Entry:
        items = contents(value)
        entries = [self.entry(item, path_to(key, value, path)) for key, item in items.items()]
        if any(isinstance(k, nn.Module | torch.Tensor) and id(k) not in self.owners for k in items):
            raise _NotBuiltError  # a set has no order by which to find them again
        if is_alike and list(items) != self.start.marks.get(path):
            self.start.changed.add(path)
        has_first_keys = is_alike and path not in self.start.changed
        if has_first_keys and not any(entries):
            return None
        recipe = plain.container_state(value)
        if not (recipe or is_alike):
            raise _NotBuiltError
        if has_first_keys:
            return ["container", recipe, None, entries, is_same]
        return ["container", recipe, [self.key(key) for key in items], entries, is_same]

    def key(self, key: Any) -> Entry:
        if plain.is_scalar(key) or isinstance(key, tuple | frozenset) or id(key) in self.owners:
            return self.entry(key, "")
        raise _NotBuiltError

    def instance(self, value: Any, path: str) -> Entry:
        state = None
        if holdings.is_stateful(value) and id(value) not in self.covered:
            try:
                encode(state := value.state_dict(), {})
            except TypeError:
                raise _NotBuiltError from None
            inner = holdings.owners(holdings.registered({path: value}))
            self.covered |= inner
            self.owners |= {key: at for key, at in inner.items() if key not in self.owners}
        if isinstance(value, torch.optim.Optimizer):
            return ["optimiser", state, self.start.marks[path]]
        entries = self.attributes(contents(value), path, self.start.marks[path])
        return ["instance", state, entries] if state or entries else None


class _Loader:
    def __init__(self, start: Attributes, is_copy: bool = False) -> None:
        self.start, self.is_copy = start, is_copy
        self.loaded: dict[str, Any] = {}
        self.overridden, self.unused = list[str](), list[str]()

    def attributes(self, holder: Any, entries: State, path: str) -> None:
        held = contents(holder) if isinstance(holder, nn.Module) else holdings.attributes(holder)
        for name, entry in entries.items():
            old = held.get(name, _ABSENT)
            value = self.value(entry, old, f"{path}.{name}" if path else name)
            if value is _ABSENT and old is not _ABSENT:
                delattr(holder, name)
            elif value is not old and isinstance(old, nn.Module):
                setattr(holder, name, value)
            elif value is not old:  # past a frozen dataclass's guard, and a module's registration
                object.__setattr__(holder, name, value)

    def value(self, entry: Entry, old: Any, path: str) -> Any:
        """What belongs at ``path``, where ``old`` is now."""
        value = self.loaded[path] = self._value(entry, old, path)
        return value

    def _value(self, entry: Entry, old: Any, path: str) -> Any:
        match entry:
            case None:
                return old
            case ["deleted"]:
                return _ABSENT
            case ["scalar", kind, data]:
                return plain.scalar_from(kind, data)
            case ["at", owner]:  # without the learner, a controller may lack what it points to
                return self.loaded.get(owner, self.start.built.get(owner, old))
            case ["member", value] if isinstance(old, Enum):
                return type(old)(self.value(value, _ABSENT, ""))
            case ["array", state, is_same, is_constant]:
                saved = plain.array_from(state, self.start.device)
                if is_constant and not self.takes_constant(saved, old, path):
                    return old
                return _overwrite(old, saved, path) if is_same and old is not _ABSENT else saved
            case ["generator", state, is_same]:
                own = old if is_same and isinstance(old, plain.GENERATORS) else None
                if self.is_copy and isinstance(old, plain.GENERATORS):
                    return old
                return plain.generator_from(state, own, self.start.device)
            case ["container", recipe, keys, entries, is_same] if isinstance(old, CONTAINERS) or (
                recipe and keys is not None
            ):
                return self.container(recipe, keys, entries, is_same, old, path)
            case ["optimiser", state, first] if isinstance(old, torch.optim.Optimizer):
                if state:
                    old.load_state_dict(state)
                marks = self.start.marks[path]
                for group, then, now in zip(old.param_groups, first, marks, strict=False):
                    group |= {k: v for k, v in now.items() if group.get(k) == then.get(k)}
                return old
            case ["instance", state, entries] if old is not _ABSENT and not plain.is_scalar(old):
                if state:
                    old.load_state_dict(state)
                is_frozen = getattr(getattr(old, "__dataclass_params__", None), "frozen", False)
                own = self.loaded[path] = (
                    copy.copy(old) if is_frozen else old
                )  # others may share it
                self.attributes(own, entries, path)
                return own
        self.unused.append(path)
        return old

    def container(
        self, recipe: Any, keys: Any, entries: list[Entry], is_same: bool, old: Any, path: str
    ) -> Any:
        """With no ``keys``, it has those that it was built with."""
        before = contents(old) if isinstance(old, CONTAINERS) else {}
        keys = list(before) if keys is None else [self.value(key, _ABSENT, "") for key in keys]
        if len(keys) != len(entries):
            raise ValueError(f"{path} has {len(entries)} items there and {len(keys)} here")
        if not (is_same and isinstance(old, CONTAINERS)):
            old = plain.container_from(*recipe) if recipe else copy.copy(old)
        self.loaded[path] = old
        items = {
            key: self.value(entry, before.get(key, _ABSENT), path_to(key, old, path))
            for key, entry in zip(keys, entries, strict=True)
        }
        return plain.filled(old, {key: x for key, x in items.items() if x is not _ABSENT})

    def takes_constant(self, saved: Any, old: Any, path: str) -> bool:
        """One that training never changed may have been drawn at random, so the saved one wins."""
        if not plain.is_array(old) or old.shape != saved.shape or _mark(old) == _mark(saved):
            return False
        self.overridden.append(path)
        return not self.is_copy or _mark(old) == self.start.marks.get(path)


@torch.no_grad()
def _overwrite(old: Any, saved: Any, path: str) -> Any:
    """In place, as an optimiser may hold it."""
    if (shape := getattr(old, "shape", None)) != saved.shape:
        raise ValueError(f"{path} has shape {tuple(saved.shape)} there and {shape} here")
    old[...] = saved
    return old.requires_grad_(saved.requires_grad) if getattr(old, "is_leaf", False) else old
