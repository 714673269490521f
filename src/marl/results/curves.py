"""A group's learning curve: the mean over its seeds, with an interval."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from marl.results.runs import Point
from marl.results.statistics import Estimate, bootstrap, bootstrap_curve, interquartile_mean

Axis = Literal["steps", "time"]
Line = tuple[np.ndarray, np.ndarray]  # x, rising, and y

ALIKE_STEPS = 1.1  # ends within this ratio are one: a test falls a little off its due step

# Okabe and Ito's hues, made for colour-blind readers, then indigo and grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#777777")
_TITLES = {
    "test_return_mean": "Test return",
    "return_mean": "Training return",
    "test_battle_won_mean": "Test win rate",
}


@dataclass(frozen=True)
class Band:
    x: np.ndarray
    mean: np.ndarray  # over several tasks, the interquartile mean
    low: np.ndarray
    high: np.ndarray
    n_present: np.ndarray  # seeds that have a value at each x
    n_seeds: int

    @property
    def whole(self) -> np.ndarray:
        """Where no seed is missing, because it ended early or began late."""
        return self.n_present == self.n_seeds


def title(metric: str) -> str:
    return _TITLES.get(metric, metric)


def up_to(points: Sequence[Point], until: float) -> list[Point]:
    """The points until the one nearest to a step: a test falls a little after its due step."""
    if not points or points[-1].step <= until:
        return list(points)
    last = min(points, key=lambda point: abs(point.step - until))
    return [
        point for point in points if point.step <= max(min(last.step, ALIKE_STEPS * until), until)
    ]


def lines(
    curves: Iterable[Sequence[Point]], axis: Axis = "steps", until: float = math.inf
) -> list[Line]:
    """One for each curve that has any finite point."""
    found = []
    for points in curves:
        steps, values, seconds = np.array(up_to(points, until), float).reshape(-1, 3).T
        x = steps if axis == "steps" else seconds
        if axis == "time" and len(x) and steps[0] == 0 and x[0] > 0:
            # While it starts up, which takes each seed its own time, a run is as it first tests.
            x, values = np.append(0, x), np.append(values[0], values)
        finite = np.isfinite(x) & np.isfinite(values)
        if finite.any():
            x, first = np.unique(x[finite], return_index=True)
            found.append((x, values[finite][first]))
    return found


def smoothed(line: Line, window: int) -> Line:
    """A centred moving average, whose window narrows at the ends so that it shifts nothing."""
    x, y = line
    index = np.arange(len(y))
    reach = np.minimum(np.minimum(index, index[::-1]), min(window // 2, len(y)))
    sums = np.concatenate([[0.0], np.cumsum(y)])
    return x, (sums[index + reach + 1] - sums[index - reach]) / (2 * reach + 1)


def align(
    seeds: Sequence[Line], max_points: int, end: float = math.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Seeds are logged at different x. Returns common x [point] and their y [point, seed].

    A seed is interpolated between its points, held for half an interval beyond its ends, and NaN
    further out.
    """
    grid = np.empty(0)
    slack = [np.median(np.diff(x)) / 2 if len(x) > 1 else 0.0 for x, _ in seeds]
    for index in np.argsort([-len(x) for x, _ in seeds], kind="stable"):
        x, near = seeds[index][0], slack[index]
        uncovered = np.searchsorted(grid, x - near) == np.searchsorted(grid, x + near, "right")
        grid = np.union1d(grid, x[uncovered])
    if grid[-1] > end:
        grid = np.append(grid[grid < end], end)
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, max_points).round().astype(int))]
    columns = [
        np.where((grid >= x[0] - near) & (grid <= x[-1] + near), np.interp(grid, x, y), np.nan)
        for (x, y), near in zip(seeds, slack, strict=True)
    ]
    return grid, np.stack(columns, axis=1)


def band(seeds: Sequence[Line], max_points: int = 500) -> Band:
    def estimate(values: np.ndarray, present: np.ndarray) -> Estimate | None:
        return bootstrap_curve(values[:, present]) if present.any() else None

    return _band(seeds, max_points, estimate)


def iqm_band(tasks: Sequence[Sequence[Line]], max_points: int = 200) -> Band:
    """The interquartile mean of all tasks' runs, wherever every task has a run."""
    task_of = np.repeat(np.arange(len(tasks)), [len(seeds) for seeds in tasks])

    def estimate(values: np.ndarray, present: np.ndarray) -> Estimate | None:
        scores = [values[:, present & (task_of == task)] for task in range(len(tasks))]
        return bootstrap(interquartile_mean, scores) if all(s.size for s in scores) else None

    # Cut first, so that the points are not spent on what only the longer tasks reach.
    end = min(max(x[-1] for x, _ in seeds) for seeds in tasks)
    return _band([line for seeds in tasks for line in seeds], max_points, estimate, end)


def _band(
    seeds: Sequence[Line],
    max_points: int,
    estimate: Callable[[np.ndarray, np.ndarray], Estimate | None],
    end: float = math.inf,
) -> Band:
    """``estimate`` gets values [point, seed], and which seeds have one at those points."""
    x, values = align(seeds, max_points, end)
    present = np.isfinite(values)
    estimates = np.full((3, len(x)), np.nan)
    for pattern in np.unique(present, axis=0):
        rows = (present == pattern).all(axis=1)
        if found := estimate(values[rows], pattern):
            estimates[:, rows] = found
    return Band(x, estimates[0], estimates[1], estimates[2], present.sum(axis=1), len(seeds))
