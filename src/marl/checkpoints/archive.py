"""Nested state in one ``.npz`` file, with no pickled object in it.

The member ``tree`` is the state as UTF-8 JSON, which points to the other members by name: see
``marl.core.packing``.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from marl.core.packing import decode, encode
from marl.core.stateful import State

# We don't compress, but a user may have. Beyond both limits, a file is taken for a bomb.
_MOST_INFLATION, _ALWAYS_ALLOWED = 200, 2**24


def write_archive(path: Path, state: State) -> None:
    arrays: dict[str, Any] = {}
    tree = json.dumps(encode(state, arrays)).encode("utf-8")
    with path.open("wb") as file:
        np.savez(file, tree=np.frombuffer(tree, np.uint8), **arrays)
        file.flush()
        os.fsync(file.fileno())


def read_archive(path: Path) -> State:
    """The zip format's checksums catch a damaged member as it is read."""
    with _opened(path) as archive:
        arrays = {m.filename.removesuffix(".npy"): _array(archive, m) for m in archive.infolist()}
    state = decode(json.loads(arrays["tree"].tobytes()), arrays)
    if not isinstance(state, dict):
        raise ValueError("it holds no mapping")
    return state


def verify_archive(path: Path) -> None:
    """Raises if a checksum is wrong. It keeps nothing in memory."""
    with _opened(path) as archive:
        if name := archive.testzip():
            raise ValueError(f"{name} has the wrong checksum")


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    with ZipFile(path) as archive:
        members = archive.infolist()
        if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
            raise ValueError("it is compressed in a way that NumPy never writes")
        unpacked = sum(member.file_size for member in members)
        if unpacked > max(_MOST_INFLATION * path.stat().st_size, _ALWAYS_ALLOWED):
            raise ValueError(f"it would unpack to {unpacked:,} bytes")
        yield archive


def _array(archive: ZipFile, member: ZipInfo) -> np.ndarray:
    """NumPy believes a header: it would allocate a larger shape, and stop short of the checksum
    with a smaller one."""
    with archive.open(member) as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if file.tell() + prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} is not of the size that its header says")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
