"""Networks written for PyMARL, which declare no keys but read them from ``args``."""

import ast
import inspect
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any


@dataclass(frozen=True)
class PlainModule:
    """The settings of the adapter that stands in for such a class."""

    factory: type
    args: dict[str, Any]


def is_plain_module(component: Any) -> bool:
    return (
        isinstance(component, type)
        and hasattr(component, "forward")
        and not hasattr(component, "Settings")
        and not any(_package(base.__module__) == "marl" for base in component.__mro__)
    )


@cache
def names_used_by(component: type) -> frozenset[str]:
    """Every attribute name and string in its module, and in those of its project that it imports.

    A key among them may be meant for the class. Any other is still refused as a typo.
    """
    names: set[str] = set()
    home, seen = _package(component.__module__), set()
    waiting = [inspect.getmodule(base) for base in component.__mro__]
    while waiting:
        module = waiting.pop()
        if module is None or module in seen or not _belongs_to(module, home):
            continue
        seen.add(module)
        names |= _names_in(module)
        waiting += map(inspect.getmodule, list(vars(module).values()))
    for base in component.__mro__:  # a notebook's class has no source, but its methods have names
        methods = vars(base).values() if base.__module__ == component.__module__ else ()
        names.update(*(m.__code__.co_names for m in methods if inspect.isfunction(m)))
    return frozenset(names)


def _names_in(module: ModuleType) -> set[str]:
    names = set()
    with suppress(OSError, TypeError):  # it has no source
        for node in ast.walk(ast.parse(inspect.getsource(module))):
            if isinstance(node, ast.Attribute):
                names.add(node.attr)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                names.add(node.value)
    return {name for name in names if name.isidentifier()}


def _belongs_to(module: ModuleType, home: str) -> bool:
    package, file = _package(module.__name__), getattr(module, "__file__", None) or ""
    installed = {"site-packages", "dist-packages"} & {*Path(file).parts}
    is_library = installed or package in sys.stdlib_module_names or package in ("marl", "torch")
    return package == home or not is_library


def _package(module_name: str) -> str:
    return module_name.partition(".")[0]
