"""How much memory this process may use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch


def memory_limit(device: torch.device) -> int:
    """Bytes on ``device``: on the CPU, the least of the machine's and its control groups'."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return min([psutil.virtual_memory().total, *control_group_limits()])


def control_group_limits(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """The limits that a container or a cluster job sets on Linux, in cgroups version 1 or 2."""
    lines = []
    with suppress(OSError):
        lines = membership.read_text(encoding="utf-8").splitlines()
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # absent, or "max"
                yield int((root / controllers / folder / name).read_text(encoding="utf-8"))


def describe_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
