"""How many cores this process may use."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def given_cores() -> int:
    """The least of what the affinity mask, the control groups and Slurm allow."""
    limits = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        with suppress(KeyError, ValueError):
            limits.append(int(os.environ[name]))
    return max(min([*limits, *map(int, cpu_quotas())]), 1)


def cpu_quotas(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[float]:
    """In cores, as a container sets them on Linux, in cgroups version 1 or 2."""
    try:
        groups = [line.split(":", 2) for line in membership.read_text("utf-8").splitlines()]
    except OSError:
        return
    for _, controllers, path in groups:
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = Path(path.lstrip("/"))
        for folder in (root / controllers / level for level in (own, *own.parents)):
            with suppress(OSError, ValueError):  # another controller, or "max"
                text = " ".join((folder / name).read_text("utf-8") for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period
