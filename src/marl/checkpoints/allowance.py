"""Stopping a network that a wrong manifest has made huge, before it fills the memory."""

from math import prod
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from marl.core.stateful import State

_MAKERS = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)
_SPARE_VALUES = 2**26  # for tables that are not saved, and layers that a subclass replaces


class NoLargerThan(TorchFunctionMode):
    """Within it, this thread's new tensors may hold little more than the ``saved`` weights do."""

    def __init__(self, saved: State) -> None:
        super().__init__()
        self._n_saved = sum(x.numel() for x in saved.values() if isinstance(x, torch.Tensor))
        self._n_made = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _MAKERS and args:
            self._n_made += prod(map(int, args[0] if isinstance(args[0], tuple | list) else args))
            if self._n_made > 4 * self._n_saved + _SPARE_VALUES:
                raise ValueError(f"they need far more than its {self._n_saved:,} weights")
        return func(*args, **(kwargs or {}))
