"""Filling ``page.html``. ``page.js`` draws the charts from the data that is embedded here."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

import numpy as np

import marl
from marl.core.optional import require
from marl.results.comparison import (
    DOCUMENTS,
    MAX_PAIRED,
    Comparison,
    aggregate_table,
    improvement_table,
)
from marl.results.curves import COLOURS, Axis, Line, band, lines, title
from marl.results.differences import assignments, differing, text
from marl.results.groups import Group, Grouping
from marl.results.listing import HEADINGS, Row, cells, varied_settings
from marl.results.statistics import RESAMPLES, Estimate
from marl.results.tables import Table

MAX_POINTS = 200
_SORTED_BY = {key: key for key in ("seed", "steps", "latest", "best")} | {"time": "seconds"}


def render_page(
    rows: Sequence[Row],
    grouping: Grouping,
    comparisons: Sequence[Comparison],
    tables: Mapping[str, Table],
    metric: str,
    until: float,
) -> str:
    """``tables`` are for a paper; the first has each task's scores."""
    jinja = require("jinja2", "results").Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    groups = [_group(group, metric, until) for group in grouping.groups]
    metrics = sorted({name for group in groups for name in group["bands"]["steps"]})
    data = {
        "metric": metric,
        "titles": {name: title(name) for name in metrics},
        "methods": grouping.methods,
        "colours": COLOURS,
        "groups": groups,
        "comparisons": [_comparison(comparison) for comparison in comparisons],
    }
    return jinja.from_string(_asset("page.html")).render(
        data=data,
        metrics=metrics,
        until=f"{until:,.0f}" if math.isfinite(until) else None,
        n_tasks=len(grouping.tasks),
        notes=list(dict.fromkeys(grouping.notes)),
        headings=HEADINGS,
        numeric=_SORTED_BY,
        runs=_runs(rows, grouping.groups),
        scores=next(iter(tables.values())),
        comparisons=[(c, aggregate_table(c), improvement_table(c)) for c in comparisons],
        differences={task: _differences(rivals) for task, rivals in grouping.tasks.items()},
        documents={"Markdown": DOCUMENTS[".md"](tables), "LaTeX": DOCUMENTS[".tex"](tables)},
        max_paired=MAX_PAIRED,
        resamples=f"{RESAMPLES:,}",
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC by marl {marl.__version__}",
        style=_asset("page.css"),
        scripts=[require("plotly.offline", "results").get_plotlyjs(), _asset("page.js")],
    )


def _asset(name: str) -> str:
    return files("marl.results.report").joinpath(name).read_text(encoding="utf-8")


def _runs(rows: Sequence[Row], groups: Sequence[Group]) -> list[dict[str, Any]]:
    group_of = {
        run: index
        for index, group in enumerate(groups)
        for trial in group.trials
        for run in trial.parts
    }
    varied = varied_settings(rows)
    return [
        {
            "group": group_of.get(row.run, ""),
            "cells": [
                (cell, row[_SORTED_BY[heading]] if heading in _SORTED_BY else None)
                for heading, cell in zip(HEADINGS, cells(row, varied[row]), strict=True)
            ],
            "status": row["status"],
            "label": assignments(row.run.settings, ["label"]),
        }
        for row in rows
    ]


def _differences(groups: Sequence[Group]) -> Table:
    """A column for each method on one task, and a row for each setting that is not the same."""
    rows = (
        [key, *(text(group.settings.get(key, "–")) for group in groups)]
        for key in differing([group.settings for group in groups])
    )
    return [["Setting", *(group.method for group in groups)], *rows]


def _group(group: Group, metric: str, until: float) -> dict[str, Any]:
    """Every statistic against steps; ``metric`` also against time, and seed by seed."""
    # Trial by trial, into arrays: all their points at once would take ten times the memory.
    found: dict[tuple[Axis, str], dict[str, Line]] = defaultdict(dict)
    axes: tuple[Axis, ...] = ("steps", "time")
    for trial in group.trials:
        for name, points in trial.curves().items():
            for axis in axes if name == metric else axes[:1]:
                for line in lines([points], axis, until):
                    found[axis, name][trial.id] = line
    bands: dict[Axis, dict[str, Any]] = {axis: {} for axis in axes}
    for axis, name in sorted(found):
        curve = band(list(found[axis, name].values()), MAX_POINTS)
        bands[axis][name] = {
            "x": _numbers(curve.x, digits=10 if axis == "steps" else 6),
            "n": curve.n_present.tolist(),
            "all": curve.n_seeds,
            **_estimate(Estimate(curve.mean, curve.low, curve.high)),
        }
    each = {
        axis: [{"id": name, **_thinned(line)} for name, line in found[axis, metric].items()]
        for axis in axes
    }
    return {"task": group.task, "method": group.method, "bands": bands, "seeds": each}


def _thinned(line: Line) -> dict[str, Any]:
    x, y = line
    kept = np.unique(np.linspace(0, len(x) - 1, MAX_POINTS).round().astype(int))
    return {"x": _numbers(x[kept], digits=8), "y": _numbers(y[kept])}


def _comparison(comparison: Comparison) -> dict[str, Any]:
    """Lists, since JavaScript would reorder an object's keys that look like numbers."""
    return {
        "normalised": comparison.normalised,
        "iqm": [{"method": name, **_estimate(e)} for name, e in comparison.iqm.items()],
        "improvement": [
            {"method": x, "other": y, **_estimate(e)}
            for (x, y), e in comparison.improvement.items()
        ],
        "profiles": [
            {"method": name, "x": _numbers(comparison.thresholds), **_estimate(e)}
            for name, e in comparison.profiles.items()
        ],
    }


def _estimate(estimate: Estimate) -> dict[str, Any]:
    return {name: _numbers(np.atleast_1d(values)) for name, values in estimate._asdict().items()}


def _numbers(values: np.ndarray, digits: int = 5) -> list[float | None]:
    return [float(f"{v:.{digits}g}") if math.isfinite(v) else None for v in values.tolist()]
