"""Padded episodes, as learners see them. B is the batch, T time and A the agents."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from marl.core.episode import Episode
from marl.core.scheme import Layout, Preprocess, Scheme

Index = int | slice | Sequence[int] | np.ndarray | Tensor


class EpisodeBatch:
    """Fields ``[B, T, ...]`` by name. ``batch[episodes, steps]`` is a smaller batch.

    An episode of L steps fills L + 1 rows, so there are T - 1 steps: ``field[:, :-1]`` belongs to
    each step, and ``field[:, 1:]`` to the row that it led to.
    """

    keeps_length = False  # True if a recorded graph counts on T, so that no part may be trimmed

    def __init__(
        self,
        scheme: Scheme,
        groups: Mapping[str, int],
        batch_size: int,
        max_seq_length: int,
        preprocess: Preprocess | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        layout = Layout(scheme, groups, preprocess)
        self._hold(layout, _zeros(layout, batch_size, max_seq_length, device))

    @classmethod
    def of(
        cls,
        layout: Layout,
        data: dict[str, Tensor],
        weights: Tensor | None = None,
        burn_in: Tensor | None = None,
    ) -> Self:
        """A batch over existing tensors, which include ``filled``. Nothing is copied."""
        batch = cls.__new__(cls)
        batch._hold(layout, data, weights, burn_in)
        return batch

    @classmethod
    def from_episodes(cls, layout: Layout, episodes: Sequence[Episode]) -> Self:
        """Pad ``episodes`` with zeros to the longest of them. Tensors stay on their device."""
        away = {name: x.device for name, x in episodes[-1].rows.items() if isinstance(x, Tensor)}
        data = _zeros(layout, len(episodes), max(map(len, episodes)) + 1, "cpu", away)
        arrays: dict[str, Any] = {
            name: x if name in away else x.numpy() for name, x in data.items()
        }
        for i, episode in enumerate(episodes):
            n_rows = len(episode) + 1
            arrays["filled"][i, :n_rows] = True
            for name, field in layout.fields.items():
                if field.episode_const:
                    arrays[name][i] = episode.constants[name]
                else:
                    rows = episode.rows[name]  # from a checkpoint, they may be of the other kind
                    arrays[name][i, :n_rows] = torch.as_tensor(rows) if name in away else rows
        return cls.of(layout, data)

    def _hold(
        self,
        layout: Layout,
        data: dict[str, Tensor],
        weights: Tensor | None = None,
        burn_in: Tensor | None = None,
    ) -> None:
        self.layout = layout
        self.weights = weights  # [B]: importance weights, under prioritised replay
        self.burn_in = burn_in  # [B]: leading steps that only warm the memory up
        self._data = data
        self._derived: dict[str, Tensor] = {}
        self._at_home: dict[str, Tensor] = {}  # constant fields, as they were before they left
        self.batch_size, self.max_seq_length = data["filled"].shape[:2]
        self.device = data["filled"].device

    @property
    def alive(self) -> Tensor:
        """``[B, T, A]`` bool, False in padding."""
        return self["alive"] & self["filled"]

    @property
    def acts(self) -> Tensor:
        """``[B, T, A]`` bool: who decides at each row. False in padding."""
        return self["acts"] & self["filled"]

    @property
    def real_steps(self) -> Tensor:
        """``[B, T - 1, 1]`` bool: the steps that happened."""
        return self["filled"][:, 1:]

    @property
    def step_mask(self) -> Tensor:
        """``[B, T - 1, 1]`` bool: the steps that a loss counts; real and past the burn-in."""
        if self.burn_in is None:
            return self.real_steps
        steps = torch.arange(self.max_seq_length - 1, device=self.device)
        return self.real_steps & (steps >= self.burn_in[:, None])[..., None]

    @property
    def decision_mask(self) -> Tensor:
        """``[B, T - 1, A]`` bool: the counted steps at which each agent chose its action."""
        return self["acts"][:, :-1] & self.step_mask

    def max_t_filled(self) -> int:
        """The number of rows in the longest episode."""
        return int(self["filled"].sum(1).max())

    def update(
        self,
        data: Mapping[str, Any],
        bs: Index = slice(None),
        ts: int | slice = slice(None),
        mark_filled: bool = True,
    ) -> None:
        """Write fields for episodes ``bs`` at rows ``ts``."""
        episodes, rows = _keep_axis(bs, self.batch_size), _keep_axis(ts, self.max_seq_length)
        self._derived.clear()
        self._at_home = {}
        for name, value in data.items():
            target = self._stored(name)
            where = (episodes,) if self._is_constant(name) else (episodes, rows)
            shape = target[where].shape
            source = value if isinstance(value, Tensor) else torch.tensor(np.asarray(value))
            if [n for n in source.shape if n != 1] != [n for n in shape if n != 1]:
                raise ValueError(f"'{name}' has shape {tuple(source.shape)}, not {tuple(shape)}.")
            target[where] = source.to(self.device, target.dtype).reshape(shape)
            if mark_filled and not self._is_constant(name):
                self._data["filled"][episodes, rows] = True

    def to(self, device: torch.device | str) -> "EpisodeBatch":
        """This batch on ``device``."""
        data = {name: tensor.to(device) for name, tensor in self._data.items()}
        extras = (None if x is None else x.to(device) for x in (self.weights, self.burn_in))
        batch = EpisodeBatch.of(self.layout, data, *extras)
        if self.device.type == "cpu" != batch.device.type:
            batch._at_home = {k: x for k, x in self._data.items() if self._is_constant(k)}
        return batch

    def listed(self, name: str) -> list[Any]:
        """A field with a value for each episode. If it came from the CPU, no GPU is waited for."""
        return self._at_home.get(name, self[name]).tolist()

    def padded(self, n_episodes: int, n_rows: int) -> "EpisodeBatch":
        """A copy of that size, which ``keeps_length``. The added episodes have no rows."""

        def grown(x: Tensor, *sizes: int) -> Tensor:
            larger = x.new_zeros(*sizes, *x.shape[len(sizes) :])
            larger[tuple(map(slice, x.shape))] = x
            return larger

        data = {
            name: grown(x, n_episodes) if self._is_constant(name) else grown(x, n_episodes, n_rows)
            for name, x in self._data.items()
        }
        extras = (None if x is None else grown(x, n_episodes) for x in (self.weights, self.burn_in))
        batch = EpisodeBatch.of(self.layout, data, *extras)
        batch.keeps_length = True
        batch._at_home = self._at_home if n_episodes == len(self) else {}
        return batch

    def episodes(self) -> list[Episode]:
        """The episodes without their padding."""
        arrays = {name: self._data[name].cpu().numpy() for name in self.layout.fields}
        return [
            Episode(
                {name: a[i, :n_rows] for name, a in arrays.items() if not self._is_constant(name)},
                {name: a[i] for name, a in arrays.items() if self._is_constant(name)},
            )
            for i, n_rows in enumerate(self["filled"].sum((1, 2)).tolist())
        ]

    def __len__(self) -> int:
        return self.batch_size

    def __contains__(self, name: str) -> bool:
        return name in self._data or name in self.layout.derived

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, str):
            return self._derive(item) if item in self.layout.derived else self._stored(item)
        bs, ts = item if isinstance(item, tuple) else (item, slice(None))
        episodes, rows = _keep_axis(bs, self.batch_size), _keep_axis(ts, self.max_seq_length)
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise IndexError("Time must be sliced without gaps.")
        data = {
            name: tensor[episodes] if self._is_constant(name) else tensor[episodes, rows]
            for name, tensor in self._data.items()
        }
        skipped = rows.indices(self.max_seq_length)[0]
        weights = None if self.weights is None else self.weights[episodes]
        burn_in = None if self.burn_in is None else self.burn_in[episodes] - skipped
        return EpisodeBatch.of(self.layout, data, weights, burn_in)

    def __repr__(self) -> str:
        return f"EpisodeBatch({self.batch_size} x {self.max_seq_length}: {', '.join(self._data)})"

    def _is_constant(self, name: str) -> bool:
        return name != "filled" and self.layout.fields[name].episode_const

    def _stored(self, name: str) -> Tensor:
        if name not in self._data:
            raise KeyError(f"The batch stores no '{name}'; it has {', '.join(self._data)}.")
        return self._data[name]

    def _derive(self, name: str) -> Tensor:
        if name not in self._derived:
            source, transforms = self.layout.derived[name]
            value = self._data[source]
            for transform in transforms:
                value = transform(value)
            if not self._is_constant(source):  # padding stays zero
                filled = self._data["filled"]
                value = value * filled.reshape(*filled.shape[:2], *[1] * (value.dim() - 2))
            self._derived[name] = value
        return self._derived[name]


def _zeros(
    layout: Layout,
    size: int,
    n_rows: int,
    device: torch.device | str,
    away: Mapping[str, Any] = {},
) -> dict[str, Tensor]:
    data = {"filled": torch.zeros(size, n_rows, 1, dtype=torch.bool, device=device)}
    for name, field in layout.fields.items():
        leading = (size,) if field.episode_const else (size, n_rows)
        data[name] = torch.zeros(
            leading + field.shape, dtype=field.dtype, device=away.get(name, device)
        )
    return data


def _keep_axis(index: Index, size: int) -> Any:
    """An integer would drop its axis, so it becomes a slice of one."""
    if isinstance(index, int | np.integer):
        start = range(size)[index]
        return slice(start, start + 1)
    return index
