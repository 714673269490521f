"""A first-in, first-out store of rows that grows only as far as it is filled."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.core.scheme import Field
from marl.core.stateful import State

GROWTH = 1.25


class Ring:
    """Rows are numbered in the order of arrival, for ever; ``[start, stop)`` are still held."""

    def __init__(self, fields: Mapping[str, Field], device: torch.device | str) -> None:
        self.fields, self.device = fields, device
        self.start = self.stop = self.capacity = 0
        # One row more than the capacity: the last stays zero, and pads samples.
        self._data = {name: self._allocate(field, 0) for name, field in fields.items()}

    @property
    def row_bytes(self) -> int:
        return sum(int(np.prod(f.shape)) * f.store_dtype.itemsize for f in self.fields.values())

    def append(self, rows: Mapping[str, np.ndarray], count: int) -> None:
        needed = self.stop - self.start + count
        if needed > self.capacity:
            self._grow(int(needed * GROWTH))
        for name, store in self._data.items():
            if store.is_cpu and store.dtype != torch.bfloat16:  # NumPy is quicker at a few rows
                self._write(store.numpy(), self.capacity, self.stop, rows[name])
            else:
                self._write(store, self.capacity, self.stop, torch.from_numpy(rows[name]))
        self.stop += count

    def gather(self, numbers: np.ndarray, real: np.ndarray | bool = True) -> dict[str, Tensor]:
        """The rows ``numbers`` in their fields' full types, and zeros where not ``real``."""
        places = np.where(real, numbers % max(self.capacity, 1), self.capacity)
        index = torch.from_numpy(places.reshape(-1)).to(self.device)
        return {
            name: self._data[name].index_select(0, index).to(f.dtype).view(numbers.shape + f.shape)
            for name, f in self.fields.items()
        }

    def state_dict(self) -> State:
        # Views of the ring's two stretches, so that saving needs no second copy of the buffer.
        rows = {name: self._held(store) for name, store in self._data.items()}
        return {"start": self.start, "stop": self.stop, "rows": rows}

    def load_state_dict(self, state: State) -> None:
        self.start, self.stop = state["start"], state["stop"]
        self._refill(self.stop - self.start, state["rows"])

    def _grow(self, capacity: int) -> None:
        self._refill(capacity, {name: self._held(store) for name, store in self._data.items()})

    def _refill(self, capacity: int, stretches: dict[str, list[Tensor]]) -> None:
        for name, field in self.fields.items():
            store, number = self._allocate(field, capacity), self.start
            for stretch in stretches.pop(name):  # frees the old copy, one field at a time
                self._write(store, capacity, number, torch.as_tensor(stretch))
                number += len(stretch)
            self._data[name] = store
        self.capacity = capacity

    def _held(self, store: Tensor) -> list[Tensor]:
        first, count = self.start % max(self.capacity, 1), self.stop - self.start
        before_wrap = min(count, self.capacity - first)
        return [store[first : first + before_wrap], store[: count - before_wrap]]

    def _allocate(self, field: Field, capacity: int) -> Tensor:
        store = torch.empty(capacity + 1, *field.shape, dtype=field.store_dtype, device=self.device)
        store[capacity] = 0
        return store

    @staticmethod
    def _write(store: Any, capacity: int, number: int, rows: Tensor | np.ndarray) -> None:
        first = number % max(capacity, 1)
        before_wrap = min(len(rows), capacity - first)
        if before_wrap == len(rows):
            store[first : first + before_wrap] = rows
        else:
            store[first:capacity] = rows[:before_wrap]
            store[: len(rows) - before_wrap] = rows[before_wrap:]
