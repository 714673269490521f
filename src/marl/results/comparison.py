"""Final scores, and the statistics that compare methods by them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from marl.results import statistics
from marl.results.curves import Line, align, lines, up_to
from marl.results.differences import group_by
from marl.results.groups import Group, Grouping
from marl.results.runs import Point
from marl.results.statistics import Estimate, Scores, bootstrap
from marl.results.tables import Table, as_latex, as_markdown, brief, latex_text, markdown_text
from marl.results.trials import Trial

THRESHOLDS = 101
MAX_PAIRED = 8  # methods compared pair by pair


def finished_trials(
    grouping: Grouping, metric: str, until: float
) -> dict[Group, dict[Trial, Line]]:
    """The curves of the trials that have a final score. The others are noted in ``grouping``."""
    finished: dict[Group, dict[Trial, Line]] = {}
    for group in grouping.groups:
        for trial in group.trials:
            points = trial.curves([metric]).get(metric, [])
            if lack := _why_no_score(trial, points, metric, until):
                grouping.notes.append(
                    f"Run {trial.id} ({group.method} on {group.task}) {lack}: it has no score."
                )
            else:
                (finished.setdefault(group, {})[trial],) = lines([points], until=until)
    return finished


def _why_no_score(trial: Trial, points: list[Point], metric: str, until: float) -> str | None:
    kept, status = up_to(points, until), trial.last.status
    if not kept:
        return f"has no {metric}"
    if math.isfinite(until):
        # PyMARL's last test can come a whole interval before its t_max.
        t_max = trial.last.settings.get("t_max")
        ran_through = status == "completed" and isinstance(t_max, int | float) and t_max >= until
        if points[-1].step < until and not ran_through:
            return f"stops at step {points[-1].step:,.0f}"
    elif status != "completed":
        return f"is not complete ({status})"
    return None if math.isfinite(kept[-1].value) else f"ends with {kept[-1].value}"


@dataclass(frozen=True)
class Comparison:
    """Methods that all played the same tasks."""

    title: str
    normalised: bool
    n_runs: dict[str, int]
    iqm: dict[str, Estimate]  # the best first
    mean: dict[str, Estimate]
    improvement: dict[tuple[str, str], Estimate]
    thresholds: np.ndarray
    profiles: dict[str, Estimate]

    @staticmethod
    def of(title: str, scores: Mapping[str, Scores], normalised: bool) -> "Comparison":
        iqm = {name: bootstrap(statistics.interquartile_mean, s) for name, s in scores.items()}
        ranked = sorted(scores, key=lambda name: -iqm[name].value)
        everything = np.concatenate([task for tasks in scores.values() for task in tasks])
        low, high = (0.0, 1.0) if normalised else (everything.min(), everything.max())
        margin = 0 if normalised else 0.05 * (high - low) or 0.5
        thresholds = np.linspace(low - margin, high + margin, THRESHOLDS)
        profile = partial(statistics.performance_profile, thresholds=thresholds)
        return Comparison(
            title,
            normalised,
            {name: sum(map(len, scores[name])) for name in ranked},
            {name: iqm[name] for name in ranked},
            {name: bootstrap(statistics.mean, scores[name]) for name in ranked},
            {
                (x, y): statistics.bootstrap_improvement(scores[x], scores[y])
                for x, y in combinations(ranked[:MAX_PAIRED], 2)
            },
            thresholds,
            {name: bootstrap(profile, scores[name]) for name in ranked},
        )


def compare(finished: Mapping[Group, Mapping[Trial, Line]], notes: list[str]) -> list[Comparison]:
    """One comparison over all tasks, if there are several, and then one for each task."""
    seeds = {group: list(trials.values()) for group, trials in finished.items()}
    each = [
        Comparison.of(task, {g.method: [finals(seeds[g])] for g in groups}, normalised=False)
        for task, groups in group_by(seeds, lambda group: group.task).items()
    ]
    if len(each) < 2 or not (everywhere := over_all_tasks(seeds, notes)):
        return each
    scores = {method: [*map(finals, tasks)] for method, tasks in everywhere.items()}
    return [Comparison.of(f"All {len(each)} tasks", scores, normalised=True), *each]


def over_all_tasks(
    seeds: Mapping[Group, Sequence[Line]], notes: list[str], normalised: bool = True
) -> dict[str, list[list[Line]]]:
    """The curves [task][run] of each method that played every task.

    To normalise is to scale to [0, 1] by the lowest and the highest value that any of the runs
    logged on the task, as marl-eval does.
    """
    tasks = group_by(seeds, lambda group: group.task)
    scaled: dict[Group, list[Line]] = {}
    for groups in tasks.values():
        logged = np.concatenate([y for group in groups for _, y in seeds[group]])
        low, span = (logged.min(), np.ptp(logged) or 1.0) if normalised else (0.0, 1.0)
        scaled |= {group: [(x, (y - low) / span) for x, y in seeds[group]] for group in groups}

    everywhere = {}
    for method, groups in group_by(seeds, lambda group: group.method).items():
        if len(groups) < len(tasks):
            notes.append(
                f"{method} has scores on {len(groups)} of {len(tasks)} tasks: "
                "it is not compared over all tasks."
            )
            continue
        everywhere[method] = [scaled[group] for group in groups]
        if len({*map(len, everywhere[method])}) > 1:
            notes.append(f"{method} has more runs on some tasks, and those weigh more in its IQM.")
    return everywhere


def finals(seeds: Sequence[Line]) -> np.ndarray:
    return np.array([y[-1] for _, y in seeds])


def with_interval(estimate: Estimate) -> str:
    value, low, high = (brief(float(number)) for number in estimate)
    return value if np.isnan(estimate.low) else f"{value} [{low}, {high}]"


def score_table(finished: Mapping[Group, Mapping[Trial, Line]]) -> Table:
    table = [["Task", "Method", "Runs", "Steps", "Final mean [95% CI]", "Best of the mean curve"]]
    for group, trials in finished.items():
        seeds = list(trials.values())
        final = bootstrap(statistics.mean, [finals(seeds)])
        means = align(seeds, max(len(x) for x, _ in seeds) * len(seeds))[1].mean(axis=1)
        best = float(np.nanmax([*means, final.value]))  # the seeds end at slightly different steps
        steps = f"{min(x[-1] for x, _ in seeds):,.0f}"
        table.append(
            [group.task, group.method, str(len(seeds)), steps, with_interval(final), brief(best)]
        )
    return table


def aggregate_table(comparison: Comparison) -> Table:
    rows = (
        [name, str(n), with_interval(comparison.iqm[name]), with_interval(comparison.mean[name])]
        for name, n in comparison.n_runs.items()
    )
    return [["Method", "Runs", "IQM [95% CI]", "Mean [95% CI]"], *rows]


def improvement_table(comparison: Comparison) -> Table:
    rows = ([x, y, with_interval(p)] for (x, y), p in comparison.improvement.items())
    return [["X", "Y", "P(X > Y) [95% CI]"], *rows]


def paper_tables(metric: str, scores: Table, comparisons: Sequence[Comparison]) -> dict[str, Table]:
    """By caption: each task's scores, then the comparison that covers all tasks."""
    tables = {f"Final {metric}": scores}
    if len(comparisons) == 1 or (comparisons and comparisons[0].normalised):
        overall = comparisons[0]
        kind = "normalised scores" if overall.normalised else "scores"
        tables[f"{overall.title}: {kind}"] = aggregate_table(overall)
        if overall.improvement:
            tables[f"{overall.title}: probability of improvement"] = improvement_table(overall)
    return tables


def _markdown(tables: Mapping[str, Table]) -> str:
    return "\n".join(f"## {markdown_text(t)}\n\n{as_markdown(rows)}" for t, rows in tables.items())


def _latex(tables: Mapping[str, Table]) -> str:
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(
        f"\\begin{{table}}\n\\centering\n\\caption{{{latex_text(caption)}}}\n"
        f"{as_latex(rows)}\\end{{table}}\n"
        for caption, rows in tables.items()
    )


DOCUMENTS: dict[str, Callable[[Mapping[str, Table]], str]] = {".md": _markdown, ".tex": _latex}
