"""Nested state in one ``.npz`` file, with no pickled object in it.

The member ``tree`` is the state as UTF-8 JSON, in which ``{"dict": [[key, value], ...]}`` is a
mapping, and ``{"array": name}`` or ``{"tensor": name}`` points to another member.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from marl.core.stateful import State


def write_archive(path: Path, state: State) -> None:
    arrays: dict[str, Any] = {}
    tree = json.dumps(_encode(state, arrays)).encode("utf-8")
    with path.open("wb") as file:
        np.savez(file, tree=np.frombuffer(tree, np.uint8), **arrays)
        file.flush()
        os.fsync(file.fileno())


def read_archive(path: Path) -> State:
    """The zip format's checksums catch a damaged member as it is read."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return _decode(json.loads(arrays["tree"].tobytes()), arrays)


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, torch.Tensor | np.ndarray):
        is_tensor = isinstance(value, torch.Tensor)
        array = value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value
        if array.dtype.hasobject:
            raise TypeError("A state can't hold an array of objects.")
        name = f"a{len(arrays)}"
        arrays[name] = array
        return {"tensor" if is_tensor else "array": name}
    if isinstance(value, Mapping):
        return {"dict": [[_encode(k, arrays), _encode(v, arrays)] for k, v in value.items()]}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"A state can't hold a {type(value).__name__}.")


def _decode(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match node:
        case {"dict": pairs}:
            return {key: _decode(value, arrays) for key, value in pairs}
        case {"tensor": name}:
            return torch.from_numpy(arrays[name])
        case {"array": name}:
            return arrays[name]
        case list():
            return [_decode(item, arrays) for item in node]
    return node
