"""Gathering each slot's rows into episodes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from marl.controllers.base import Decision
from marl.core.episode import Episode, EpisodeSummary
from marl.core.errors import EnvError
from marl.core.readings import are_finite, lengthened, put_on
from marl.core.rewards import RewardSettings
from marl.core.scheme import Layout
from marl.core.stateful import State
from marl.envs.contract import Rows
from marl.runners.cursors import Cursors

_MADE_AT_THE_END = ("reward", "terminated", "truncated")
_EARNED = ("team_reward", "agent_rewards")  # they arrive one row after the action that earned them

FIRST_ROWS = 64  # for each slot

Totals = dict[str, Any]  # of an episode: its length, and the sum of each of the above


class Recorder:
    """Keeps every slot's open episode in arrays ``[slots, rows, ...]`` that grow as needed."""

    def __init__(
        self, layout: Layout, rewards: RewardSettings, devices: Mapping[str, str] | None = None
    ) -> None:
        """``devices`` names the fields that come as tensors, and stay so."""
        self._rewards, self._row_bytes, self._devices = rewards, layout.row_bytes, devices or {}
        self._data = {
            name: self._placed(name, torch.zeros(0, FIRST_ROWS, *field.shape, dtype=field.dtype))
            for name, field in layout.fields.items()
            if name not in _MADE_AT_THE_END
        }
        self._cursors = Cursors(np.zeros(0, np.int64))
        self._whole = np.zeros(0, bool)  # False for an episode whose start was not seen
        self._cut_before: dict[int, dict[str, Any]] = {}  # by slot: sums so far, and the memory
        self._shown: list[str] = []
        self._longest = 0

    def see(self, rows: Rows) -> list[tuple[Episode, EpisodeSummary]]:
        """Store a report. Returns the episodes that it ends."""
        ended, n_ended = [], rows.n_ended
        if n_ended:
            self._append(rows, slice(n_ended))
            (at,) = self._whole[rows.slot[:n_ended]].nonzero()
            if len(at):
                handed = self._hand_over(rows.slot[at], rows.terminated[at], rows.truncated[at])
                for i, (episode, totals) in zip(at.tolist(), handed, strict=True):
                    ended.append((episode, self._summary(totals, rows.info[i])))
            self._whole[rows.slot[:n_ended]] = False
        if len(rows) > n_ended:
            self._append(rows, slice(n_ended, None))
        return ended

    def note(self, slots: np.ndarray, decision: Decision) -> None:
        """Store the answer to each slot's latest row."""
        at, _ = self._cursors.latest(slots)
        discrete, continuous = decision.actions
        answers = {"actions": discrete, "continuous_actions": continuous, **decision.extras}
        for name, values in answers.items():
            if values.size:
                self._data[name][at] = values

    def cut(
        self, memory_of: Callable[[int], Mapping[str, np.ndarray]], at_least: int = 1
    ) -> list[Episode]:
        """Hand over the open stretches of ``at_least`` steps. Each goes on from its last row."""
        (slots,) = (self._whole & (self._cursors.rows >= at_least)).nonzero()
        if not len(slots):
            return []
        handed = self._hand_over(slots, False, False)
        for fragment, totals in handed:
            self._cut_before[fragment.slot] = {**totals, "memory": memory_of(fragment.slot)}
        for array in self._data.values():
            array[slots, 0] = array[slots, self._cursors.rows[slots]]
        self._cursors.move(slots, 0)
        return [fragment for fragment, _ in handed]

    @property
    def extent(self) -> tuple[int, int]:
        """The steps of the longest stretch in the latest report, and the bytes to hold them all."""
        return self._longest, len(self._whole) * self._longest * self._row_bytes

    def forget(self) -> None:
        """Drop every open episode."""
        self._whole[:] = False
        self._cursors.move(slice(None), 0)

    def state_dict(self) -> State:
        n_rows = self._cursors.rows.max(initial=0) + 1
        return {
            "data": {name: array[:, :n_rows] for name, array in self._data.items()},
            "last_row": self._cursors.rows,
            "whole": self._whole,
            "cut_before": self._cut_before,
            "shown": self._shown,
        }

    def load_state_dict(self, state: State) -> None:
        self._data = {name: self._placed(name, x) for name, x in state["data"].items()}
        self._shown = state["shown"]
        self._cursors, self._whole = Cursors(state["last_row"]), state["whole"]
        self._cut_before = state["cut_before"]

    def _placed(self, name: str, array: Any) -> Any:
        return put_on(self._devices.get(name), array)

    def _append(self, rows: Rows, part: slice) -> None:
        slots, first = rows.slot[part], rows.first[part]
        if (last := slots.item(-1)) >= len(self._whole):
            self._grow(axis=0, by=last + 1 - len(self._whole))
            self._shown = list(rows.view)
        if True in first.tolist():
            self._whole[slots[first]] = True
            self._cursors.move(slots[first], -1)
            for slot in slots[first].tolist():
                self._cut_before.pop(slot, None)
        at, self._longest = self._cursors.advance(slots)
        if self._longest >= self._data["alive"].shape[1]:
            self._grow(axis=1, by=self._longest)
        data, is_whole = self._data, len(slots) == len(rows.slot)
        for name, array in rows.view.items():
            data[name][at] = array if is_whole else array[part]
        data["team_reward"][at] = rows.team_reward[part, None]
        data["agent_rewards"][at] = rows.rewards[part]

    def _grow(self, axis: int, by: int) -> None:
        for name, array in self._data.items():
            self._data[name] = lengthened(array, axis, by)
        if axis == 0:
            self._cursors = Cursors(np.pad(self._cursors.rows, (0, by)))
            self._whole = np.pad(self._whole, (0, by))

    def _hand_over(
        self, slots: np.ndarray, terminated: np.ndarray | bool, truncated: np.ndarray | bool
    ) -> list[tuple[Episode, Totals]]:
        """The open episodes of ``slots``, copied out together, and each one's sums so far."""
        lengths = self._cursors.rows[slots]
        n_rows = lengths.max() + 1
        no_step = np.arange(n_rows) >= lengths[:, None]
        blocks = {}
        for name, array in self._data.items():
            blocks[name] = block = array[slots, :n_rows]
            if name in _EARNED:
                block[:, :-1] = block[:, 1:]
            if name not in self._shown:
                block[no_step] = 0
        for name in (*self._shown, *_EARNED):
            _require_finite(name, blocks[name], slots, lengths)
        blocks["reward"] = self._rewards.learned_from(*(blocks[name] for name in _EARNED))
        for name, flags in (("terminated", terminated), ("truncated", truncated)):
            blocks[name] = np.zeros((len(slots), n_rows, 1), bool)
            blocks[name][np.arange(len(slots)), lengths - 1, 0] = flags

        sums = {name: blocks[name].cumsum(1, np.float64)[:, -1] for name in _EARNED}
        handed = []
        for i, (slot, length) in enumerate(zip(slots.tolist(), lengths.tolist(), strict=True)):
            rows = {name: block[i, : length + 1] for name, block in blocks.items()}
            totals = {name: own[i] for name, own in sums.items()} | {"length": length}
            if earlier := self._cut_before.get(slot):
                totals = {name: total + earlier[name] for name, total in totals.items()}
            start = earlier["memory"] if earlier else None
            handed.append((Episode(rows, slot=slot, start_state=start), totals))
        return handed

    def _summary(self, totals: Totals, info: Mapping[str, float]) -> EpisodeSummary:
        team, agents = totals["team_reward"], totals["agent_rewards"]
        common = self._rewards.common(team, agents)
        return EpisodeSummary(totals["length"], float(common[0]), float(team[0]), agents, info)


def _require_finite(name: str, block: np.ndarray, slots: np.ndarray, lengths: np.ndarray) -> None:
    if are_finite(block):
        return
    for slot, rows, length in zip(slots, block, lengths, strict=True):
        if not are_finite(rows[: length + 1]):  # later rows are left from earlier episodes
            raise EnvError(f"The environment's '{name}' holds NaN or infinity, in slot {slot}.")
