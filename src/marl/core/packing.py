"""Nested state as JSON and plain arrays, for files and pipes: nothing in it is pickled.

In the JSON, ``{"dict": [[key, value], ...]}`` is a mapping, and ``{"array": name}`` or
``{"tensor": name}`` points to an array that is kept beside it. Tuples come back as lists,
except as keys. ``{"parameter": ...}`` is an environment parameter's ``Value``.
"""

import json
import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from marl.core.parameters import Sampler, Value

_LENGTH_BYTES = 8


def encode(value: Any, arrays: dict[str, Any]) -> Any:
    """``value`` as a tree fit for JSON. Its arrays are added to ``arrays``."""
    if isinstance(value, Value):
        return {"parameter": encode([float(value), value.sampler, value.resets], arrays)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [encode(item, arrays) for item in value]
    torch = sys.modules.get("torch")  # a process that has not loaded it holds no tensors
    is_tensor = torch is not None and isinstance(value, torch.Tensor)
    if is_tensor or isinstance(value, np.ndarray):
        array = value.detach().cpu().numpy() if is_tensor else value
        if array.dtype.hasobject:
            raise TypeError("A state can't hold an array of objects.")
        name = f"a{len(arrays)}"
        arrays[name] = array
        return {"tensor" if is_tensor else "array": name}
    if isinstance(value, Mapping):
        return {"dict": [[encode(k, arrays), encode(v, arrays)] for k, v in value.items()]}
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"A state can't hold a {type(value).__name__}.")


def decode(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match node:
        case list():
            return [decode(item, arrays) for item in node]
        case {"dict": pairs}:
            return {_hashable(key): decode(value, arrays) for key, value in pairs}
        case {"parameter": [number, [kind, numbers, seed], resets]}:
            return Value(number, Sampler(kind, tuple(numbers), seed), resets)
        case {"parameter": [number, None, resets]}:
            return Value(number, resets=resets)
        case {"array": name}:
            return arrays[name]
        case {"tensor": name}:
            import torch

            return torch.from_numpy(arrays[name])
        case dict():
            raise ValueError(f"{node!r:.60} is no mapping, array or tensor")
    return node


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def pack(value: Any) -> bytes:
    """One message: the length of a JSON header, the header, then each array's bytes."""
    arrays: dict[str, np.ndarray] = {}
    tree = encode(value, arrays)
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    header = json.dumps([tree, layout]).encode()
    length = len(header).to_bytes(_LENGTH_BYTES, "little")
    return b"".join([length, header, *(array.tobytes() for array in arrays.values())])


def unpack(message: bytes) -> Any:
    at = _LENGTH_BYTES + int.from_bytes(message[:_LENGTH_BYTES], "little")
    tree, layout = json.loads(message[_LENGTH_BYTES:at])
    arrays = {}
    for name, dtype, shape in layout:
        arrays[name] = np.frombuffer(message, dtype, math.prod(shape), at).reshape(shape).copy()
        at += arrays[name].nbytes
    return decode(tree, arrays)
