"""Nested state in one ``.npz`` file, with no pickled object in it.

The member ``tree`` is the state as UTF-8 JSON, which points to the other members by name: see
``marl.core.packing``.
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from marl.core.packing import decode, encode
from marl.core.stateful import State


def write_archive(path: Path, state: State) -> None:
    arrays: dict[str, Any] = {}
    tree = json.dumps(encode(state, arrays)).encode("utf-8")
    with path.open("wb") as file:
        np.savez(file, tree=np.frombuffer(tree, np.uint8), **arrays)
        file.flush()
        os.fsync(file.fileno())


def read_archive(path: Path) -> State:
    """The zip format's checksums catch a damaged member as it is read."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return decode(json.loads(arrays["tree"].tobytes()), arrays)
