"""A first-in, first-out store of rows that grows only as far as it is filled."""

from collections.abc import Mapping
from functools import cached_property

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
        self.expected = 0  # how many rows it will hold in the end, if that is known
        self.start = self.stop = self.capacity = 0
        # One row more than the capacity: the last stays zero, and pads samples.
        self._data: dict[str, Tensor] = {}
        self._refill(0, {name: [] for name in fields})

    @property
    def row_bytes(self) -> int:
        return sum(f.stored_bytes for f in self.fields.values())

    def append(self, rows: Mapping[str, np.ndarray], count: int) -> None:
        needed = self.stop - self.start + count
        if needed > self.capacity:
            # Growing holds two copies for a moment, so the last stretch is taken in one go.
            is_near = self.expected / 4 < needed <= self.expected
            self._grow(self.expected if is_near else int(needed * GROWTH))
        first = self.stop % self.capacity
        stretch = slice(first, first + count)
        arrays = self._arrays if stretch.stop <= self.capacity else {}
        for name, store in self._data.items():
            if isinstance(own := rows[name], np.ndarray) and name in arrays:
                arrays[name][stretch] = own
            elif isinstance(own, Tensor):
                self._write(store, self.capacity, self.stop, own)
            else:
                self._write(store, self.capacity, self.stop, torch.from_numpy(np.array(own)))
        self.stop += count

    def gather(self, numbers: np.ndarray, real: np.ndarray | bool = True) -> dict[str, Tensor]:
        """The rows ``numbers`` in their fields' full types, and zeros where not ``real``."""
        places = np.where(real, numbers % max(self.capacity, 1), self.capacity)
        taken = ((name, self._take(name, places), f.dtype) for name, f in self.fields.items())
        return {name: x if x.dtype == dtype else x.to(dtype) for name, x, dtype in taken}

    def state_dict(self) -> State:
        # Views of the ring's two stretches, so that saving needs no second copy of the buffer.
        rows = {name: self._held(store) for name, store in self._data.items()}
        return {"start": self.start, "stop": self.stop, "rows": rows}

    def load_state_dict(self, state: State) -> None:
        self.start, self.stop = state["start"], state["stop"]
        self._refill(self.stop - self.start, state["rows"])

    def __getstate__(self) -> dict[str, object]:
        """A copy of a view would be no view of the copy."""
        return {name: value for name, value in vars(self).items() if name != "_arrays"}

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        """Views of the stores that NumPy can hold: it is quicker at a few rows."""
        stores = self._data.items()
        return {name: x.numpy() for name, x in stores if x.is_cpu and x.dtype != torch.bfloat16}

    def _take(self, name: str, places: np.ndarray) -> Tensor:
        if name in self._arrays:
            return torch.from_numpy(self._arrays[name].take(places, 0))
        return self._data[name][torch.from_numpy(places).to(self.device)]

    def _grow(self, capacity: int) -> None:
        self._refill(capacity, {name: self._held(store) for name, store in self._data.items()})

    def _refill(self, capacity: int, stretches: dict[str, list[Tensor]]) -> None:
        vars(self).pop("_arrays", None)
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
    def _write(store: Tensor, capacity: int, number: int, rows: Tensor) -> None:
        first = number % max(capacity, 1)
        before_wrap = min(len(rows), capacity - first)
        store[first : first + before_wrap] = rows[:before_wrap]
        store[: len(rows) - before_wrap] = rows[before_wrap:]
