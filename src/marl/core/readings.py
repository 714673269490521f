"""Sensors' readings: NumPy arrays, or under ``env_on_gpu`` torch's tensors on a device.

The two are indexed alike, and this does the rest for both. A device of None stands for NumPy.
Only a tensor makes it import torch, which workers can do without.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


def device_of(readings: Any) -> str | None:
    """None also for whatever else NumPy can read."""
    torch = sys.modules.get("torch")
    return str(readings.device) if torch and isinstance(readings, torch.Tensor) else None


def put_on(device: str | None, readings: Any) -> Any:
    """With no copy, if they are there already. They may be any library's, such as JAX's."""
    if device is None:
        return np.asarray(readings.cpu() if device_of(readings) else readings)
    import torch

    is_known = isinstance(readings, np.ndarray | torch.Tensor)
    return torch.as_tensor(readings if is_known else torch.from_dlpack(readings)).to(device)


def join(parts: Sequence[Any], axis: int = 0) -> Any:
    """One after another, where the last is: earlier ones may have come from a checkpoint."""
    if (device := device_of(parts[-1])) is None:
        return np.concatenate(parts, axis)
    import torch

    return torch.cat([put_on(device, part) for part in parts], axis)


def lengthened(readings: Any, axis: int, by: int) -> Any:
    """With so many zeros after the end of ``axis``."""
    shape = [by if i == axis else size for i, size in enumerate(readings.shape)]
    zeros = readings.new_zeros(shape) if device_of(readings) else np.zeros(shape, readings.dtype)
    return join([readings, zeros], axis)


def are_finite(readings: Any) -> bool:
    if device_of(readings):
        return bool(readings.isfinite().all())
    return readings.dtype.kind != "f" or bool(np.isfinite(readings).all())
