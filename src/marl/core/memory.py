"""How much memory this process may use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import psutil

from marl.core.control_groups import MEMBERSHIP, ROOT, control_groups
from marl.core.errors import SettingError

if TYPE_CHECKING:  # environments' processes use this module, and never load torch
    import torch


class Need(NamedTuple):
    """Memory that a run will take."""

    size: float  # bytes
    purpose: str  # completes "for ..."
    remedy: str  # a sentence that names the keys that decide it
    device: "torch.device"


def memory_limit(device: "torch.device | None" = None) -> int:
    """Bytes on ``device``: on the CPU, the least of the machine's, its groups' and ulimit's."""
    if device and device.type == "cuda":
        import torch

        return torch.cuda.get_device_properties(device).total_memory
    limits = [psutil.virtual_memory().total, *control_group_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit != -1)


def require_room_for_copies(n_copies: int, bytes_each: float) -> None:
    """Of an environment, which a run makes for training and again for its tests."""
    if (size := 2 * n_copies * bytes_each) > (limit := memory_limit()):
        raise SettingError(
            "batch_size_run",
            f"{n_copies:,} copies of the environment, and as many for tests, would take "
            f"{describe_bytes(size)}, but there is only {describe_bytes(limit)} of memory.",
        )


def control_group_limits(membership: Path = MEMBERSHIP, root: Path = ROOT) -> Iterator[int]:
    """In bytes."""
    for version, folder in control_groups("memory", membership, root):
        name = "memory.limit_in_bytes" if version == 1 else "memory.max"
        with suppress(OSError, ValueError):  # absent, or "max"
            yield int((folder / name).read_text(encoding="utf-8"))


def describe_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
