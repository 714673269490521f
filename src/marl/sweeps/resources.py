"""The GPUs that a sweep was given, and how many cores a trial takes."""

import os
from collections.abc import Mapping
from typing import Any


def share_of(values: Mapping[str, Any], offered: int) -> tuple[int, dict[str, Any]]:
    """The cores that a trial's settings keep busy, and those settings fitted to them.

    Workers that default to one per core get ``offered``.
    """
    fitted = dict(values)
    if "n_workers" in values:
        fitted["n_workers"] = min(values["n_workers"] or offered, values.get("batch_size_run", 1))
    # The learner waits while workers step, but trains while actors play.
    actors = 0 if values.get("ray_address") else values.get("n_actors") or 0
    return max(values["n_threads"], fitted.get("n_workers", 1)) + actors, fitted


def visible_gpus() -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES must name it for a child process."""
    import torch

    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = map(str, range(count)) if named is None else named.split(",")
    return [name.strip() for name in names][:count]
