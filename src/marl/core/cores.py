"""How many cores this process may use."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from marl.core.control_groups import MEMBERSHIP, ROOT, control_groups


def given_cores() -> int:
    """The least of what the affinity mask, the control groups and Slurm allow."""
    limits = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        with suppress(KeyError, ValueError):
            limits.append(int(os.environ[name]))
    return max(min([*limits, *map(int, cpu_quotas())]), 1)


def asked_threads() -> int:
    """``OMP_NUM_THREADS``, the common way to ask a program to leave cores alone; or no limit."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(asked), 1) if asked.isdecimal() else sys.maxsize


def cpu_quotas(membership: Path = MEMBERSHIP, root: Path = ROOT) -> Iterator[float]:
    """In cores."""
    for version, folder in control_groups("cpu", membership, root):
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version == 1 else ("cpu.max",)
        with suppress(OSError, ValueError):  # absent, or "max"
            text = " ".join((folder / name).read_text("utf-8") for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                yield quota / period
