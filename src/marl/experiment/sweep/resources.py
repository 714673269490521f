"""The cores and GPUs that a sweep was given, and how many cores a trial takes."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Share:
    """A trial's cores, and its configuration fitted to them."""

    cores: int
    values: dict[str, Any]


def share_of(values: Mapping[str, Any], offered: int) -> Share:
    """What its settings keep busy. Workers that default to one per core get ``offered``."""
    fitted = dict(values)
    if "n_workers" in values:
        fitted["n_workers"] = min(values["n_workers"] or offered, values.get("batch_size_run", 1))
    # The learner waits while workers step, but trains while actors play.
    actors = 0 if values.get("ray_address") else values.get("n_actors") or 0
    return Share(max(values["n_threads"], fitted.get("n_workers", 1)) + actors, fitted)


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


def visible_gpus() -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES must name it for a child process."""
    import torch

    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = map(str, range(count)) if named is None else named.split(",")
    return [name.strip() for name in names][:count]
