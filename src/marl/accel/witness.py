"""Looking at code and objects in such a way that any later change to them is noticed."""

import sys
from collections.abc import Callable, Sized
from operator import attrgetter, call, contains, getitem, is_
from types import MappingProxyType
from typing import Any, ClassVar, TypeVar

from torch import Tensor, nn
from torch.nn.modules import module as hooks_on_all

from marl.accel import fingerprints

T = TypeVar("T")
Columns = tuple[list[Any], ...]
_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


class DeclinedError(Exception):
    """No kernel computes this. The message says why."""


class Restated:
    """Methods of a class, or functions of a module, that a kernel computes without calling them."""

    every: ClassVar[list["Restated"]] = []

    def __init__(self, owner: Any, *names: str) -> None:
        self.owner, self.names = owner, names
        self.every.append(self)


class Replacement:
    """What this folder puts in the place of a method, and which computes the same."""

    owner: object
    name: str


class Witness:
    """Remembers every fact that a plan rests on. Checking them all takes some microseconds."""

    def __init__(self) -> None:
        # Each kind of fact has the check that is quickest for it.
        self._results: Columns = [], [], []  # a function, its argument, and what it gave
        self._entries: Columns = [], [], []  # a table, a name, and what it holds there
        self._gaps: Columns = [], []  # a table, and a name that it lacks
        self._empty: list[Sized] = []
        self._seen: set[object] = set()

    def see(self, read: Callable[[Any], T], of: Any) -> T:
        """``read(of)``, which must give the very same object for as long as the plan holds."""
        of = sys.intern(of) if isinstance(of, str) else of
        value = read(of)
        if (fact := (read, id(of))) not in self._seen:
            self._seen.add(fact)
            table = getattr(read, "__self__", None)
            if not (isinstance(table, dict | MappingProxyType) and read == table.get):
                _append(self._results, read, of, value)
            elif of in table:
                _append(self._entries, table, of, value)
            else:
                _append(self._gaps, table, of)
        return value

    def are_empty(self, *tables: Sized) -> bool:
        if any(tables):
            return not any(self.see(len, table) for table in tables)
        self._empty += tables
        return True

    def still_holds(self) -> bool:
        (reads, of, results), (tables, names, entries) = self._results, self._entries
        try:
            return (
                all(map(is_, map(getitem, tables, names), entries))
                and all(map(is_, map(call, reads, of), results))
                and not (any(map(contains, *self._gaps)) or any(self._empty))
            )
        except KeyError:
            return False

    def attribute(self, part: object, name: str) -> Any:
        if isinstance(part, nn.Module):  # its own lookup is slow
            for table in (part._modules, part._parameters):
                if name in table:
                    return self.see(table.get, name)
        return (
            self.see(vars(part).get, name)
            if name in vars(part)
            else self.see(attrgetter(name), part)
        )

    def children(self, module: nn.Module) -> list[Any]:
        self.see(len, module._modules)
        return [self.see(module._modules.get, name) for name in module._modules]

    def weights(self, layer: nn.Module, *names: str) -> list[Tensor]:
        """By name, since pruning and parametrising put computed tensors in their places."""
        weights = [self.see(layer._parameters.get, name) for name in names]
        if any(weight is None for weight in weights):
            raise DeclinedError(f"a weight of a {type(layer).__name__} is no plain parameter")
        return weights  # type: ignore[return-value]

    def code(self, restated: Restated) -> None:
        """Decline unless the class's own methods, and all that they call, are as shipped."""
        if restated in self._seen:
            return
        self._seen.add(restated)
        for name in restated.names:
            for label, found in fingerprints.of_method(restated.owner, name, self.see).items():
                if found != fingerprints.recorded().get(label):
                    raise DeclinedError(f"{label.rpartition(':')[2]} has been edited or patched")

    def methods(self, part: object, restated: Restated) -> None:
        """Decline unless ``part`` would run those very methods."""
        kind = self.see(type, part)
        if not issubclass(kind, restated.owner):
            raise DeclinedError(f"none is written for {kind.__name__}")
        self.code(restated)
        for name in restated.names:
            self._is_inherited(kind, restated.owner, name)
            own = self.see(vars(part).get, name)
            is_ours = isinstance(own, Replacement) and own.owner is part and own.name == name
            if not (own is None or is_ours):
                raise DeclinedError(f"{name} has been replaced on a {kind.__name__}")

    def module(self, module: nn.Module, restated: Restated) -> None:
        """``methods``, for a module that is not even called."""
        self.methods(module, restated)
        self._is_inherited(type(module), nn.Module, "__call__")
        hooks = [vars(module)[f"_{name}"] for name in _HOOKS]
        if "hooks on all" not in self._seen:
            self._seen.add("hooks on all")
            hooks += [getattr(hooks_on_all, f"_global_{name}") for name in _HOOKS]
        if not self.are_empty(*hooks):
            raise DeclinedError(f"a {type(module).__name__} has a hook")

    def _is_inherited(self, kind: type, owner: type, name: str) -> None:
        for nearer in kind.__mro__[: kind.__mro__.index(owner)]:
            if (nearer, name) not in self._seen:
                self._seen.add((nearer, name))
                if self.see(vars(nearer).get, name) is not None:
                    raise DeclinedError(f"{nearer.__name__} overrides {name}")


def _append(columns: Columns, *row: Any) -> None:
    for column, value in zip(columns, row, strict=True):
        column.append(value)
