"""Gathering each slot's rows into episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from marl.controllers.base import Decision
from marl.core.episode import Episode, EpisodeSummary
from marl.core.errors import EnvError
from marl.core.rewards import RewardSettings
from marl.core.scheme import Layout
from marl.core.stateful import State
from marl.envs.contract import Rows

_MADE_AT_THE_END = ("reward", "terminated", "truncated")
_EARNED = ("team_reward", "agent_rewards")  # they arrive one row after the action that earned them


class Recorder:
    """Keeps every slot's open episode in arrays ``[slots, rows, ...]`` that grow as needed."""

    def __init__(self, layout: Layout, rewards: RewardSettings) -> None:
        self._rewards = rewards
        self._data = {
            name: torch.zeros(0, 64, *field.shape, dtype=field.dtype).numpy()
            for name, field in layout.fields.items()
            if name not in _MADE_AT_THE_END
        }
        self._last_row = np.zeros(0, np.int64)
        self._whole = np.zeros(0, bool)  # False for an episode whose start was not seen
        self._cut_before: dict[int, dict[str, Any]] = {}  # by slot: sums so far, and the memory
        self._shown: list[str] = []

    def see(self, rows: Rows) -> list[tuple[Episode, EpisodeSummary]]:
        """Store a report. Returns the episodes that it ends."""
        ended, n_ended = [], rows.n_ended
        if n_ended:
            self._append(rows, slice(n_ended))
            for i, slot in enumerate(rows.slot[:n_ended].tolist()):
                if self._whole[slot]:
                    episode = self._episode(slot, rows.terminated[i], rows.truncated[i])
                    ended.append((episode, self._summary(episode, rows.info[i])))
                self._whole[slot] = False
        if len(rows) > n_ended:
            self._append(rows, slice(n_ended, None))
        return ended

    def note(self, slots: np.ndarray, decision: Decision) -> None:
        """Store the answer to each slot's latest row."""
        at = slots, self._last_row[slots]
        self._data["actions"][at], self._data["continuous_actions"][at] = decision.actions
        for name, values in decision.extras.items():
            self._data[name][at] = values

    def open_slots(self) -> list[int]:
        """The slots with steps that no episode or fragment has handed over yet."""
        return (self._whole & (self._last_row > 0)).nonzero()[0].tolist()

    def cut(self, slot: int, memory: Mapping[str, np.ndarray]) -> Episode:
        """Hand over the slot's steps so far. The rest goes on from its last row and ``memory``."""
        fragment = self._episode(slot, terminated=False, truncated=False)
        self._cut_before[slot] = {**self._totals(fragment), "memory": memory}
        for array in self._data.values():
            array[slot, 0] = array[slot, self._last_row[slot]]
        self._last_row[slot] = 0
        return fragment

    def forget(self) -> None:
        """Drop every open episode."""
        self._whole[:] = False
        self._last_row[:] = 0

    def state_dict(self) -> State:
        n_rows = self._last_row.max(initial=0) + 1
        return {
            "data": {name: array[:, :n_rows] for name, array in self._data.items()},
            "last_row": self._last_row,
            "whole": self._whole,
            "cut_before": self._cut_before,
            "shown": self._shown,
        }

    def load_state_dict(self, state: State) -> None:
        self._data, self._shown = state["data"], state["shown"]
        self._last_row, self._whole = state["last_row"], state["whole"]
        self._cut_before = state["cut_before"]

    def _append(self, rows: Rows, part: slice) -> None:
        slots, first = rows.slot[part], rows.first[part]
        if slots[-1] >= len(self._last_row):
            self._grow(axis=0, by=int(slots[-1]) + 1 - len(self._last_row))
            self._shown = list(rows.view)
        if first.any():
            self._whole[slots[first]] = True
            self._last_row[slots[first]] = -1
            for slot in slots[first].tolist():
                self._cut_before.pop(slot, None)
        at = slots, self._last_row[slots] + 1
        self._last_row[slots] = at[1]
        if (longest := at[1].max()) >= self._data["alive"].shape[1]:
            self._grow(axis=1, by=int(longest))
        for name, array in rows.view.items():
            self._data[name][at] = array[part]
        self._data["team_reward"][at] = rows.team_reward[part, None]
        self._data["agent_rewards"][at] = rows.rewards[part]

    def _grow(self, axis: int, by: int) -> None:
        for name, array in self._data.items():
            self._data[name] = np.pad(array, [(0, by * (i == axis)) for i in range(array.ndim)])
        if axis == 0:
            self._last_row, self._whole = (
                np.pad(self._last_row, (0, by)),
                np.pad(self._whole, (0, by)),
            )

    def _episode(self, slot: int, terminated: bool, truncated: bool) -> Episode:
        n_rows = self._last_row[slot] + 1
        rows = {}
        for name, array in self._data.items():
            if name in self._shown:
                rows[name] = array[slot, :n_rows].copy()
            else:
                late = name in _EARNED
                rows[name] = np.zeros((n_rows, *array.shape[2:]), array.dtype)
                rows[name][:-1] = array[slot, late : n_rows - 1 + late]
        for name in (*self._shown, *_EARNED):
            if rows[name].dtype.kind == "f" and not np.isfinite(rows[name]).all():
                raise EnvError(f"The environment's '{name}' holds NaN or infinity, in slot {slot}.")
        rows["reward"] = self._rewards.learned_from(rows["team_reward"], rows["agent_rewards"])
        rows["terminated"], rows["truncated"] = np.zeros((2, n_rows, 1), bool)
        rows["terminated"][-2], rows["truncated"][-2] = terminated, truncated
        return Episode(rows, slot=slot, start_state=self._cut_before.get(slot, {}).get("memory"))

    def _totals(self, episode: Episode) -> dict[str, Any]:
        earlier = self._cut_before.get(episode.slot, {})
        own = {name: episode.rows[name].sum(0, dtype=np.float64) for name in _EARNED}
        return {k: v + earlier.get(k, 0) for k, v in {**own, "length": len(episode)}.items()}

    def _summary(self, episode: Episode, info: Mapping[str, float]) -> EpisodeSummary:
        totals = self._totals(episode)
        team, agents = totals["team_reward"], totals["agent_rewards"]
        common = self._rewards.common(team, agents)
        return EpisodeSummary(totals["length"], float(common[0]), float(team[0]), agents, info)
