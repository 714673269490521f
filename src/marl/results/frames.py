"""Runs as pandas data frames."""

import os
from typing import TYPE_CHECKING

from marl.core.optional import require
from marl.results.groups import group_trials
from marl.results.listing import COLUMNS, list_runs
from marl.results.runs import TEST_RETURN, find_runs
from marl.results.trials import join_resumed

if TYPE_CHECKING:
    from pandas import DataFrame

_CURVE_COLUMNS = ("id", "task", "method", "algorithm", "seed", "metric", "step", "value", "seconds")


def load(folder: str | os.PathLike[str] = "results", metric: str = TEST_RETURN) -> "DataFrame":
    """One row for each run under ``folder``: the columns of ``marl ls --csv``, and every setting.

    ``latest`` and ``best`` are of ``metric``.
    """
    pandas = require("pandas", "results")
    rows = list_runs(find_runs([folder]), metric)
    keys = sorted({key for row in rows for key in row.run.settings} - {*COLUMNS})
    frame = pandas.DataFrame([row.record(keys) for row in rows], columns=[*COLUMNS, *keys])
    return frame.assign(started=pandas.to_datetime(frame["started"], utc=True))


def load_curves(
    folder: str | os.PathLike[str] = "results", metric: str | None = TEST_RETURN
) -> "DataFrame":
    """One row for each logged value of ``metric``, or with None of every statistic.

    The runs are those of ``marl plot``: resumed ones are joined, and evaluations left out. Rows
    with the same ``task`` and ``method`` are seeds of one group.
    """
    pandas = require("pandas", "results")
    records = [
        (trial.id, group.task, group.method, run.algorithm, run.settings.get("seed"), name, *point)
        for group in group_trials(join_resumed(find_runs([folder]))).groups
        for trial, run in ((trial, trial.last) for trial in group.trials)
        for name, points in trial.curves(metric and [metric]).items()
        for point in points
    ]
    return pandas.DataFrame(records, columns=_CURVE_COLUMNS).astype({"step": "int64"})
