"""Boiling episodes and updates down to the numbers that are logged."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import TypeGuard

import torch
from torch import Tensor

from marl.core.episode import EpisodeSummary
from marl.core.stateful import State

UNREAD_UPDATES = 100


class Means:
    """The mean and spread of each named number since the last ``pop``."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}  # count, mean, sum of squared deviations

    def add(self, values: Mapping[str, Tensor | float]) -> None:
        tensors = {k: v for k, v in values.items() if _is_away(v)}
        if tensors:  # fetched together, since each fetch would wait for a GPU
            numbers = torch.stack(list(tensors.values())).tolist()
            values = {**values, **dict(zip(tensors, numbers, strict=True))}
        for name, value in values.items():
            sums = self._sums.setdefault(name, [0, 0.0, 0.0])
            number = float(value.item() if isinstance(value, Tensor) else value)
            deviation = number - sums[1]
            sums[0] += 1
            sums[1] += deviation / sums[0]
            sums[2] += deviation * (number - sums[1])

    def pop(self) -> dict[str, tuple[float, float]]:
        """Each name's mean and standard deviation."""
        sums, self._sums = self._sums, {}
        return {name: (mean, (squares / n) ** 0.5) for name, (n, mean, squares) in sums.items()}

    def state_dict(self) -> State:
        return self._sums

    def load_state_dict(self, state: State) -> None:
        self._sums = state


class UpdateStatistics(Means):
    """Reads the numbers of many updates at once, so that a GPU can work ahead."""

    def __init__(self) -> None:
        super().__init__()
        self._unread: list[Mapping[str, Tensor | float]] = []

    def add(self, values: Mapping[str, Tensor | float]) -> None:
        self._unread.append({k: v.clone() if _is_away(v) else v for k, v in values.items()})
        if len(self._unread) >= UNREAD_UPDATES or not any(map(_is_away, values.values())):
            self._read()

    def report(self) -> dict[str, float]:
        self._read()
        return {name: mean for name, (mean, _) in self.pop().items()}

    def state_dict(self) -> State:
        self._read()
        return super().state_dict()

    def _read(self) -> None:
        while self._unread:
            super().add(self._unread.pop(0))


def _is_away(value: Tensor | float) -> TypeGuard[Tensor]:
    return isinstance(value, Tensor) and not value.is_cpu


class EpisodeStatistics(Means):
    """``return`` is the common reward's; the team's and the agents' own are logged beside it."""

    def __init__(self, per_agent: bool, prefix: str = "") -> None:
        super().__init__()
        self._per_agent, self._prefix = per_agent, prefix

    def add_episodes(self, summaries: Iterable[EpisodeSummary]) -> None:
        for summary in summaries:
            own = {
                "return": summary.common_return,
                "team_return": summary.team_return,
                "individual_return": fmean(summary.agent_returns.tolist()),
                "ep_length": summary.length,
            }
            if self._per_agent:
                own |= {f"agent_{i}_return": x for i, x in enumerate(summary.agent_returns)}
            self.add({f"info_{k}" if k in own else k: v for k, v in summary.info.items()} | own)

    def report(self) -> dict[str, float]:
        moments = self.pop()
        report = {f"{name}_mean": mean for name, (mean, _) in moments.items()}
        if moments:
            report["return_std"] = moments["return"][1]
        return {self._prefix + name: value for name, value in report.items()}
