"""Values that a ``State`` can't hold as they are, as data that it can, and back again."""

import random
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import numpy as np
import torch

GENERATORS = (np.random.Generator, np.random.RandomState, torch.Generator, random.Random)

_SCALARS = (type(None), bool, int, float, str, bytes)
_BIT_GENERATORS = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
_CONTAINERS = (list, tuple, deque, set, frozenset, dict, OrderedDict, Counter, torch.Size)
_MAKERS: dict[str, Any] = {kind.__name__: kind for kind in (*_CONTAINERS, int, float)}


def is_scalar(value: Any) -> bool:
    return type(value) in _SCALARS or isinstance(value, np.number | np.bool_)


def is_array(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        is_empty = value.is_meta or torch.nn.parameter.is_lazy(value)
        return value.layout == torch.strided and not (value.is_quantized or is_empty)
    return type(value) is np.ndarray and not value.dtype.hasobject


def scalar_state(value: Any) -> list[Any]:
    if isinstance(value, np.generic):
        return [value.dtype.str, value.tobytes().hex()]
    return ["bytes", value.hex()] if isinstance(value, bytes) else [None, value]


def scalar_from(kind: str | None, value: Any) -> Any:
    if kind is None:
        return value
    data = bytes.fromhex(value)
    return data if kind == "bytes" else np.frombuffer(data, kind)[0]


def array_state(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return [value]
    data = value.detach().resolve_conj()
    is_short = data.dtype == torch.bfloat16  # which NumPy lacks
    trains, is_parameter = value.requires_grad and value.is_leaf, type(value) is torch.nn.Parameter
    return [data.float() if is_short else data, is_short, not value.is_cpu, trains, is_parameter]


def array_from(state: list[Any], device: torch.device) -> Any:
    """A tensor that was not on the CPU comes back on ``device``."""
    if len(state) == 1:
        return state[0].copy()
    data, is_short, was_moved, trains, is_parameter = state
    dtype = torch.bfloat16 if is_short else data.dtype
    tensor = data.to(device if was_moved else "cpu", dtype, copy=True)
    return torch.nn.Parameter(tensor, trains) if is_parameter else tensor.requires_grad_(trains)


def generator_state(generator: Any) -> list[Any]:
    if isinstance(generator, torch.Generator):
        return ["torch", generator.get_state(), generator.device.type]
    if isinstance(generator, np.random.Generator):
        return ["numpy", generator.bit_generator.state]
    if isinstance(generator, np.random.RandomState):
        return ["legacy", generator.get_state(legacy=False)]
    return ["python", generator.getstate()]


def generator_from(state: list[Any], generator: Any, device: torch.device) -> Any:
    """It sets ``generator``, or a new one if that is None."""
    match state:
        case ["torch", bits, made_on]:
            generator = generator or torch.Generator("cpu" if made_on == "cpu" else device)
            if generator.device.type == made_on:  # each kind of device has its own algorithm
                generator.set_state(bits)
        case ["numpy", bits]:
            generator = generator or np.random.Generator(_BIT_GENERATORS[bits["bit_generator"]]())
            generator.bit_generator.state = bits
        case ["legacy", bits]:
            generator = generator or np.random.RandomState(_BIT_GENERATORS[bits["bit_generator"]]())
            generator.set_state(bits)
        case ["python", [version, words, gauss]]:
            generator = generator or random.Random()
            generator.setstate((version, tuple(words), gauss))
    return generator


def container_state(container: Any) -> list[Any] | None:
    """How to make an empty one of its kind. None if that would take the user's code."""
    kind = type(container)
    if kind is defaultdict and container.default_factory in _MAKERS.values():
        return ["defaultdict", container.default_factory.__name__]
    return [kind.__name__, getattr(container, "maxlen", None)] if kind in _CONTAINERS else None


def container_from(kind: str, argument: Any) -> Any:
    if kind == "defaultdict":
        return defaultdict(_MAKERS[argument])
    return deque(maxlen=argument) if kind == "deque" else _MAKERS[kind]()


def filled(container: Any, items: dict[Any, Any]) -> Any:
    """``container`` with just these items, by key or position; a new one if it can't change."""
    if isinstance(container, tuple):
        if [*map(id, container)] == [*map(id, items.values())]:
            return container
        return getattr(container, "_make", type(container))(list(items.values()))
    if isinstance(container, frozenset):
        return type(container)(items)
    container.clear()
    if isinstance(container, list | deque):
        container.extend(items.values())
    else:
        container.update(items)
    return container
