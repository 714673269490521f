"""Final scores as tasks by methods, and which of them are the best beyond chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from marl.results import statistics
from marl.results.comparison import finals, over_all_tasks
from marl.results.curves import ALIKE_STEPS, Line
from marl.results.differences import group_by
from marl.results.groups import Group
from marl.results.statistics import Estimate, bootstrap
from marl.results.trials import Trial

Interval = Literal["t", "bootstrap", "sd", "none"]
# Of two methods that each win or lose by a coin's toss, two runs would part one pair in eight.
MIN_RUNS = 3


class Score(NamedTuple):
    estimate: Estimate
    n_runs: int


class Standing(NamedTuple):
    """One row."""

    scores: dict[str, Score]  # by method
    best: str | None  # None where the runs can't tell


@dataclass(frozen=True)
class Scoreboard:
    tasks: dict[str, Standing]
    overall: Standing | None  # the IQM of the methods that played all of several tasks
    steps: list[float]  # at which each group ended
    interval: Interval
    normalised: bool
    lowest_wins: bool

    @staticmethod
    def of(
        finished: Mapping[Group, Mapping[Trial, Line]],
        notes: list[str],
        interval: Interval = "t",
        normalised: bool = True,
        lowest_wins: bool = False,
    ) -> "Scoreboard":
        seeds = {group: list(trials.values()) for group, trials in finished.items()}
        steps = {group: min(x[-1] for x, _ in lines) for group, lines in seeds.items()}
        sign = -1 if lowest_wins else 1
        tasks = {}
        for task, groups in group_by(seeds, lambda group: group.task).items():
            runs = {group.method: finals(seeds[group]) for group in groups}
            scores = {name: Score(_mean(one, interval), len(one)) for name, one in runs.items()}
            tasks[task] = Standing(scores, best_on_task({m: sign * r for m, r in runs.items()}))
            notes += _cautions(task, scores, [steps[group] for group in groups])
        overall = None
        if len(tasks) > 1 and (everywhere := over_all_tasks(seeds, notes, normalised)):
            overall = overall_standing({m: [*map(finals, t)] for m, t in everywhere.items()}, sign)
        return Scoreboard(tasks, overall, [*steps.values()], interval, normalised, lowest_wins)


def _mean(runs: np.ndarray, interval: Interval) -> Estimate:
    if interval == "bootstrap":
        return bootstrap(statistics.mean, [runs])
    reach = np.nan
    if interval != "none" and len(runs) > 1:
        reach = statistics.t_half_width(runs) if interval == "t" else runs.std(ddof=1)
    return Estimate(runs.mean(), runs.mean() - reach, runs.mean() + reach)


def best_on_task(runs: Mapping[str, np.ndarray]) -> str | None:
    """The method with the highest mean, if Welch's test tells it from every other.

    The claim needs all of those tests to pass, so their number calls for no correction.
    """
    if len(runs) < 2 or min(map(len, runs.values())) < MIN_RUNS:
        return None
    best, *others = sorted(runs, key=lambda method: -runs[method].mean())
    chance = max(statistics.welch_p_value(runs[best], runs[other]) for other in others)
    return best if chance < 1 - statistics.CONFIDENCE else None


def overall_standing(runs: Mapping[str, statistics.Scores], sign: int = 1) -> Standing:
    """The best is one whose interval overlaps no other's.

    With few runs these intervals are too narrow, so a test of the difference would pass too often.
    """
    iqm = {name: bootstrap(statistics.interquartile_mean, tasks) for name, tasks in runs.items()}
    ends = {name: (sign * float(e.low), sign * float(e.high)) for name, e in iqm.items()}
    best, *others = sorted(iqm, key=lambda name: -sign * iqm[name].value)
    enough = others and all(len(task) >= MIN_RUNS for tasks in runs.values() for task in tasks)
    clear = enough and all(min(ends[best]) > max(ends[other]) for other in others)
    scores = {name: Score(iqm[name], sum(map(len, tasks))) for name, tasks in runs.items()}
    return Standing(scores, best if clear else None)


def _cautions(task: str, scores: Mapping[str, Score], steps: Sequence[float]) -> list[str]:
    notes = []
    if max(steps) > ALIKE_STEPS * min(steps):
        notes.append(
            f"On {task}, the methods ended at different steps, from {min(steps):,.0f} to "
            f"{max(steps):,.0f}. To compare them at one, use --until."
        )
    if len(scores) > 1 and (few := [m for m, score in scores.items() if score.n_runs < MIN_RUNS]):
        notes.append(
            f"On {task}, no best is marked: it takes {MIN_RUNS} runs of each method, and there "
            f"are fewer of {', '.join(few)}."
        )
    return notes
