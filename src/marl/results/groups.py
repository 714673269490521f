"""Sorting trials into groups of seeds: one method on one task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from marl.results.differences import (
    Settings,
    assignments,
    differing,
    group_by,
    task_keys,
    text,
    variant_keys,
)
from marl.results.runs import TEST_RETURN, natural
from marl.results.trials import Trial

MAX_KEYS_IN_NAME = 3


@dataclass(eq=False)
class Group:
    task: str  # with the settings that make it a version of its own, if there are several
    method: str  # the algorithm, with the settings that tell it from its other versions
    settings: dict[str, Any]
    trials: list[Trial]


@dataclass
class Grouping:
    groups: list[Group]
    notes: list[str] = field(default_factory=list)  # what the reader should know was left out

    @property
    def tasks(self) -> dict[str, list[Group]]:
        return group_by(self.groups, lambda group: group.task)

    @property
    def methods(self) -> list[str]:
        return sorted({group.method for group in self.groups}, key=natural)


def group_trials(trials: Sequence[Trial], ignore: Sequence[str] = ()) -> Grouping:
    """Trials are seeds of one group only if all else is equal, but bookkeeping and ``ignore``."""
    grouping = Grouping([])
    settings = {trial: trial.settings(ignore) for trial in trials}
    for task, on_task in group_by(trials, lambda trial: trial.last.task).items():
        keys = task_keys([settings[trial] for trial in on_task])
        alike = group_by(on_task, lambda t: (t.last.algorithm, _identity(settings[t])))
        for (algorithm, _), seeds in alike.items():
            shared = settings[seeds[0]]
            name = _named(task, assignments(shared, keys))
            grouping.groups.append(Group(name, algorithm, shared, _distinct(seeds, grouping.notes)))

    for algorithm, versions in group_by(grouping.groups, lambda group: group.method).items():
        rivals = group_by(versions, lambda group: group.task).values()
        keys = _naming_keys([[group.settings for group in same_task] for same_task in rivals])
        for group in versions:
            shown = dict.fromkeys([*variant_keys(group.settings), *keys])
            group.method = _named(algorithm, assignments(group.settings, shown))
    grouping.groups.sort(key=lambda group: (natural(group.task), natural(group.method)))
    return grouping


def _identity(settings: Settings, keys: Sequence[str] | None = None) -> tuple[Any, ...]:
    keys = sorted(settings) if keys is None else keys
    present = ((key, settings[key]) for key in keys if key in settings)
    return tuple((key, text(int(v) if isinstance(v, bool) else v)) for key, v in present)


def _named(name: str, details: str) -> str:
    return f"{name} ({details})" if details else name


def _naming_keys(rivals: list[list[Settings]]) -> list[str]:
    """The keys that differ within any of the lists; if those are many, a few that suffice."""
    keys = sorted({key for same_task in rivals for key in differing(same_task)})
    # Even on different tasks, two libraries' algorithms are two methods.
    libraries = {one.get("library") for same_task in rivals for one in same_task}
    chosen = ["library"] if len(libraries) > 1 else []
    if len(keys) <= MAX_KEYS_IN_NAME:
        return sorted({*chosen, *keys})

    def n_names(chosen: list[str]) -> int:
        return sum(len({_identity(one, chosen) for one in same_task}) for same_task in rivals)

    def merit(key: str) -> tuple[int, bool, int]:
        # A key that all have, like `runner`, says more than one that only some runners bring.
        n_having = sum(key in one for same_task in rivals for one in same_task)
        return n_names([*chosen, key]), key == "label", n_having

    needed = n_names(keys)
    while n_names(chosen) < needed:
        chosen.append(max(keys, key=merit))
    return chosen


def _distinct(seeds: list[Trial], notes: list[str]) -> list[Trial]:
    """Without repeats: a seed that was run again, to the same returns, is no new evidence."""
    repeats = set()
    for same_seed in group_by(seeds, lambda trial: text(trial.last.settings.get("seed"))).values():
        if len(same_seed) == 1:
            continue
        tests = {trial: _tests(trial) for trial in same_seed}
        kept: list[Trial] = []
        for trial in sorted(
            same_seed, key=lambda t: (-len(tests[t]), t.last.status != "completed")
        ):
            own = tests[trial]
            if one := next((other for other in kept if tests[other][: len(own)] == own), None):
                repeats.add(trial)
                notes.append(f"Run {trial.id} repeats run {one.id}, seed and all: it is left out.")
            else:
                kept.append(trial)
    return [trial for trial in seeds if trial not in repeats]


def _tests(trial: Trial) -> list[tuple[float, float]]:
    points = trial.curves([TEST_RETURN]).get(TEST_RETURN, [])
    return [(point.step, point.value) for point in points if math.isfinite(point.value)]
