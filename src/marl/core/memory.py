"""How much memory this process may use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from marl.core.control_groups import MEMBERSHIP, ROOT, control_groups


class Need(NamedTuple):
    """Memory that a run will take."""

    size: float  # bytes
    purpose: str  # completes "for ..."
    remedy: str  # a sentence that names the keys that decide it
    device: torch.device


def memory_limit(device: torch.device) -> int:
    """Bytes on ``device``: on the CPU, the least of the machine's and its control groups'."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return min([psutil.virtual_memory().total, *control_group_limits()])


def control_group_limits(membership: Path = MEMBERSHIP, root: Path = ROOT) -> Iterator[int]:
    """In bytes."""
    for version, folder in control_groups("memory", membership, root):
        name = "memory.limit_in_bytes" if version == 1 else "memory.max"
        with suppress(OSError, ValueError):  # absent, or "max"
            yield int((folder / name).read_text(encoding="utf-8"))


def describe_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
