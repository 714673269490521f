"""Results in the JSON layout that InstaDeep's marl-eval reads.

It is environment, task, algorithm, run, step. Within an environment, marl-eval needs the same
algorithms on every task, and the same number of runs and of steps for each.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from marl.core.errors import MarlError
from marl.core.words import counted
from marl.results.curves import Line, lines
from marl.results.differences import group_by
from marl.results.groups import Group
from marl.results.trials import Trial


def export(
    finished: Mapping[Group, Collection[Trial]], metric: str, until: float, notes: list[str]
) -> dict[str, Any]:
    """Holds ``metric``, and every ``test_*_mean`` that all of an environment's runs have."""
    # One task is in one environment, though two libraries may call that by different names.
    env_of = {group.task: str(group.settings.get("env", "unknown")) for group in finished}
    data = {}
    for env, groups in group_by(finished, lambda group: env_of[group.task]).items():
        n_tasks, complete = len({group.task for group in groups}), []
        for method, played in group_by(groups, lambda group: group.method).items():
            if len(played) == n_tasks:
                complete += played
            else:
                notes.append(f"marl-eval's JSON lacks {method} on {env}: it missed some tasks.")
        if not complete:
            continue
        n_runs = min(len(finished[group]) for group in complete)
        if any(len(finished[group]) > n_runs for group in complete):
            kept = counted(n_runs, "run")
            notes.append(f"marl-eval's JSON has only the first {kept} of each on {env}.")
        runs = {
            group: [_curves(trial, metric, until) for trial in list(finished[group])[:n_runs]]
            for group in complete
        }
        data[env] = _environment(runs, metric)
    if not data:
        raise MarlError("No method has finished runs on all of an environment's tasks.")
    return data


def _curves(trial: Trial, metric: str, until: float) -> dict[str, Line]:
    return {
        name: line
        for name, points in trial.curves().items()
        if name == metric or (name.startswith("test_") and name.endswith("_mean"))
        for line in lines([points], until=until)
    }


def _environment(runs: Mapping[Group, list[dict[str, Line]]], metric: str) -> dict[str, Any]:
    everyone = [curves for seeds in runs.values() for curves in seeds]
    shared = sorted(set.intersection(*map(set, everyone)))
    # The steps are those of the run that ends first; the others give their nearest test.
    grid = min((curves[metric][0] for curves in everyone), key=lambda x: (x[-1], len(x)))
    names = {name: name.removeprefix("test_").removesuffix("_mean") for name in shared}
    if len({*names.values()}) < len(names):  # return_mean beside test_return_mean
        names[metric] = metric

    def values_at(curves: dict[str, Line], step: float) -> dict[str, list[float]]:
        return {short: [_nearest(curves[name], step)[1]] for name, short in names.items()}

    def one_run(curves: dict[str, Line]) -> dict[str, Any]:
        steps = {
            f"step_{index}": {"step_count": int(_nearest(curves[metric], step)[0])}
            | values_at(curves, step)
            for index, step in enumerate(grid, 1)
        }
        return steps | {"absolute_metrics": values_at(curves, math.inf)}

    tasks: dict[str, Any] = {}
    for group, seeds in runs.items():
        algorithm = group.method.replace(",", ";")  # it joins a pair of names with a comma
        tasks.setdefault(group.task, {})[algorithm] = {
            f"run_{index}": one_run(curves) for index, curves in enumerate(seeds, 1)
        }
    return tasks


def _nearest(line: Line, step: float) -> tuple[float, float]:
    x, y = line
    index = np.abs(x - min(step, x[-1])).argmin()
    return float(x[index]), float(y[index])
