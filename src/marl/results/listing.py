"""One row for each run, and choosing among the rows."""

import math
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from marl.core.errors import MarlError, nearest
from marl.results.differences import (
    assignments,
    differing,
    group_by,
    significant,
    task_keys,
    text,
    variant_keys,
)
from marl.results.files import number
from marl.results.runs import TEST_RETURN, Logged, Run, natural
from marl.results.tables import brief
from marl.results.trials import parents

COLUMNS = (
    *("id", "status", "algorithm", "task", "seed", "steps", "latest", "best"),
    *("started", "seconds", "resumes", "evaluates", "library", "path"),
)
HEADINGS = (*COLUMNS[:8], "time", "settings that differ")
_CONDITION = re.compile(r"([^=!<>]+)(!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(eq=False)
class Row:
    """``row[key]`` is one of ``COLUMNS``, or a setting; None if the run has no such value."""

    run: Run
    parent: Run | None
    metric: str

    def __getitem__(self, key: str) -> Any:
        return self.columns[key] if key in COLUMNS else self.run.settings.get(key)

    @cached_property
    def columns(self) -> dict[str, Any]:
        run = self.run
        logged = Logged(run.path)  # and not run.curves(), which takes several times as long
        tests, episodes = logged.series(self.metric), logged.series("episode")
        values = [value if type(value) is float else number(value) for value in tests.values]
        last_steps = map(number, tests.steps[-1:] + episodes.steps[-1:])
        step = max(filter(math.isfinite, last_steps), default=None)
        loaded = self.parent.id if self.parent else run.settings.get("checkpoint_path") or None
        started = None if math.isnan(run.started) else datetime.fromtimestamp(run.started, UTC)
        return {
            "id": run.id,
            "status": run.status,
            "algorithm": run.algorithm,
            "task": run.task,
            "seed": run.settings.get("seed"),
            "steps": None if step is None else int(step),
            "latest": values[-1] if values else None,
            "best": max(filter(math.isfinite, values), default=None),
            "started": started and started.isoformat(timespec="seconds"),
            "seconds": round(run.seconds, 1) if math.isfinite(run.seconds) else None,
            "resumes": None if run.only_evaluates else loaded,
            "evaluates": loaded if run.only_evaluates else None,
            "library": run.library,
            "path": str(run.path),
        }

    def record(self, keys: Iterable[str]) -> dict[str, Any]:
        """The columns, and the settings ``keys``."""
        return {key: self[key] for key in (*COLUMNS, *keys)}


def list_runs(runs: Sequence[Run], metric: str = TEST_RETURN) -> list[Row]:
    parent_of = parents(runs)
    return [Row(run, parent_of.get(run), metric) for run in runs]


def varied_settings(rows: Sequence[Row]) -> dict[Row, list[str]]:
    """For each row, the keys that differ among its algorithm's runs on its task, or vary the task.

    That leaves out what merely follows from the algorithm, the task or the library.
    """
    settings = {row: significant(row.run) for row in rows}
    varied: dict[Row, list[str]] = {}
    for on_task in group_by(rows, lambda row: row.run.task).values():
        of_task = task_keys([settings[row] for row in on_task])
        for rivals in group_by(on_task, lambda row: row.run.algorithm).values():
            libraries = group_by(rivals, lambda row: row.run.library)
            for alike in libraries.values():
                keys = sorted({*of_task, *differing([settings[row] for row in alike])})
                varied |= dict.fromkeys(alike, ["library", *keys] if len(libraries) > 1 else keys)
    return {row: [*dict.fromkeys(variant_keys(settings[row]) + varied[row])] for row in rows}


def cells(row: Row, varied: Sequence[str]) -> list[str]:
    """The row for people to read, under ``HEADINGS``."""
    origin = [f"{verb} {row[verb]}" for verb in ("resumes", "evaluates") if row[verb]]
    settings = assignments({"library": row.run.library} | row.run.settings, varied)
    return [
        *(brief(row[key]) for key in ("id", "status", "algorithm", "task", "seed")),
        "-" if row["steps"] is None else f"{row['steps']:,}",
        brief(row["latest"]),
        brief(row["best"]),
        "-" if row["seconds"] is None else duration(row["seconds"]),
        " ".join([settings, *(f"({words})" for words in origin)]).strip(),
    ]


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def select(rows: Sequence[Row], conditions: Iterable[str]) -> list[Row]:
    """The rows that meet all, such as ``algorithm=qmix,vdn``, ``task=Foraging*`` or ``lr<1e-3``."""
    chosen = list(rows)
    for condition in conditions:
        if not (match := _CONDITION.fullmatch(condition)):
            raise MarlError(
                f"'{condition}' is not a condition, such as algorithm=qmix or best>0.5."
            )
        key, sign, wanted = (piece.strip() for piece in match.groups())
        _require_key(key, rows)
        if sign in _ORDERS and key != "started" and math.isnan(number(wanted)):
            raise MarlError(f"In '{condition}', '{wanted}' is not a number.")
        chosen = [row for row in chosen if _holds(row[key], sign, wanted)]
    return chosen


def sort(rows: Sequence[Row], key: str, descending: bool = False) -> list[Row]:
    """Rows without a value come last, in either direction."""
    _require_key(key, rows)

    def rank(row: Row) -> tuple[bool, Any]:
        value = row[key]
        return (False, value) if isinstance(value, int | float) else (True, natural(text(value)))

    has_value = group_by(rows, lambda row: row[key] is not None and row[key] == row[key])
    return sorted(has_value.get(True, []), key=rank, reverse=descending) + has_value.get(False, [])


def _require_key(key: str, rows: Sequence[Row]) -> None:
    if rows and key not in COLUMNS and not any(key in row.run.settings for row in rows):
        known = {*COLUMNS, *(name for row in rows for name in row.run.settings)}
        raise MarlError(f"No run has a column or a setting '{key}'.{nearest(key, known)}")


def _holds(value: Any, sign: str, wanted: str) -> bool:
    if sign not in _ORDERS:
        return any(_equals(value, one) for one in (wanted, *wanted.split(","))) == (sign == "=")
    if isinstance(value, str):  # a date
        return bool(_ORDERS[sign](value, wanted))
    return bool(_ORDERS[sign](number(value), number(wanted)))


def _equals(value: Any, wanted: str) -> bool:
    if isinstance(value, int | float) and value == number(wanted):
        return True
    own, wanted = text(value).lower(), wanted.lower()
    return own == wanted or fnmatchcase(own, wanted) or (value is None and wanted in ("", "null"))
