"""Finding all that an object holds, also where torch does not look: in lists, dicts and helpers."""

import logging
import queue
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator
from io import IOBase
from pathlib import PurePath
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

SEQUENCES = (list, tuple, deque)
SETS = (set, frozenset)
CONTAINERS = (dict, *SEQUENCES, *SETS)

_TOOLS = (
    *(logging.Logger, logging.LoggerAdapter, logging.Handler, PurePath, IOBase, socket.socket),
    *(type(threading.Lock()), type(threading.RLock()), threading.Condition, threading.Event),
    *(threading.Thread, queue.Queue, ModuleType, torch.device, torch.dtype, RemovableHandle),
)
_OF_EVERY_MODULE = frozenset(vars(nn.Module()))


def is_stateful(value: Any) -> bool:
    return hasattr(type(value), "state_dict") and hasattr(value, "load_state_dict")


def is_helper(value: Any) -> bool:
    """Whether its attributes are all that it has. A class with a ``__new__`` may keep more."""
    kind: Any = type(value)
    is_plain = kind.__new__ is object.__new__ or kind is SimpleNamespace
    return is_plain and (hasattr(value, "__dict__") or hasattr(kind, "__slots__"))


def is_tool(value: Any) -> bool:
    """Whether it holds nothing that is learned: a function, a logger or a file, say."""
    if isinstance(value, _TOOLS) or getattr(type(value), "not_saved", None) == "*":
        return True
    return callable(value) and not (is_helper(value) or is_stateful(value))


def contents(value: Any) -> dict[Any, Any]:
    """A container's items by key or position, or an object's attributes by name."""
    if isinstance(value, SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, CONTAINERS):
        return dict(value) if isinstance(value, dict) else dict.fromkeys(value)
    if isinstance(value, nn.Module):
        own = {k: v for k, v in attributes(value).items() if k not in _OF_EVERY_MODULE}
        return {**dict(value._modules.items()), **own}
    if is_helper(value) and not (is_tool(value) or is_stateful(value)):
        return attributes(value)
    return {}


def attributes(holder: Any) -> dict[str, Any]:
    """All but those in a ``not_saved`` of its classes, and those that stand in for a method."""
    found, left_out = dict(getattr(holder, "__dict__", {})), set[str]()
    for kind in type(holder).__mro__:
        names = vars(kind).get("not_saved", ())
        left_out.update([names] if isinstance(names, str) else names)
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, MemberDescriptorType) and hasattr(holder, name):
                found[name] = getattr(holder, name)
    return {
        name: value
        for name, value in found.items()
        if name not in left_out
        and not (callable(value) and callable(getattr(type(holder), name, None)))
    }


def path_to(key: Any, holder: Any, path: str) -> str:
    """As one would write it in Python: ``mac.agent.heads[0]``."""
    return f"{path}[{key!r}]" if isinstance(holder, CONTAINERS) else f"{path}.{key}"


def registered(parts: dict[str, Any]) -> dict[str, Any]:
    """What the ``state_dict`` of each of ``parts`` answers for, by path."""
    found: dict[str, Any] = {}
    for name, part in parts.items():
        if isinstance(part, nn.Module):
            found |= dict(part.named_modules(prefix=name))
            found |= dict(part.named_parameters(name)) | dict(part.named_buffers(name))
        elif is_stateful(part):
            found[name] = part
    return found


def owners(by_path: dict[str, Any]) -> dict[int, str]:
    """The first path to each object, by its id."""
    return {id(value): path for path, value in reversed(by_path.items())}


def walk(
    parts: dict[str, Any], inside: Callable[[Any], dict[Any, Any]] = contents
) -> Iterator[tuple[str, Any]]:
    """Every path from ``parts``, and what is there. An object is opened at one path only."""
    known = registered(parts)
    opened_at = owners(known)

    def visit(path: str, value: Any) -> Iterator[tuple[str, Any]]:
        yield path, value
        if isinstance(value, tuple | frozenset) or opened_at.setdefault(id(value), path) == path:
            if isinstance(value, nn.Module) and path not in known:
                for key, at in owners(registered({path: value})).items():
                    opened_at.setdefault(key, at)
            for key, item in inside(value).items():
                yield from visit(path_to(key, value, path), item)

    for name, part in parts.items():
        yield from visit(name, part)


def networks(parts: dict[str, Any]) -> dict[str, nn.Module]:
    """The modules among ``parts``, then those within them that no module has registered."""
    found = {name: part for name, part in parts.items() if isinstance(part, nn.Module)}
    known = {module for network in found.values() for module in network.modules()}
    for path, value in walk(parts):
        if isinstance(value, nn.Module) and value not in known:
            found[path] = value
            known.update(value.modules())
    return found


def move(parts: dict[str, Any], device: torch.device | str) -> None:
    """Put every module and parameter on ``device``, out of training mode."""
    for network in networks(parts).values():
        network.to(device).eval()
    for _, value in walk(parts):
        if isinstance(value, nn.Parameter):
            value.data = value.data.to(device)  # optimisers hold the parameter itself
