"""Scores from other people's papers, which a user copies into a file to show beside their own."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import NamedTuple

from marl.core.errors import MarlError
from marl.results.sheets import read_sheet
from marl.results.tables import listed

MAX_SOURCES = 12  # in one table or figure


class Published(NamedTuple):
    """The numbers are decimals, which remember how many digits the source gave."""

    task: str
    method: str
    source: str
    score: Decimal
    error: Decimal | None  # whatever the source puts after ±
    drawn_as: str = ""  # the label whose colour it takes


def read_published(path: Path, metric: str, notes: list[str]) -> list[Published]:
    """The rows that are of ``metric``, or name none."""
    found, others = [], []
    for place, row in read_sheet(path, ("task", "method", "score", "source"), ("error", "metric")):
        score = _number(row["score"], place)
        error = _number(row["error"], place) if row["error"] else None
        if error is not None and error < 0:
            raise MarlError(f"{place}: an error can't be negative.")
        if row["metric"] in ("", metric):
            found.append(Published(row["task"], row["method"], row["source"], score, error))
        else:
            others.append(row["metric"])
    if others:
        notes.append(f"Published scores of {listed(others)} are left out: this is {metric}.")
    elif not found:
        notes.append(f"{path} holds no scores.")
    return found


def _number(word: str, place: str) -> Decimal:
    with suppress(InvalidOperation):  # which NaN raises too, when it is compared
        if (value := Decimal(word.replace("−", "-"))).copy_abs() < 10**15:  # a PDF's minus
            return value
    raise MarlError(f"{place}: {word!r} is not a number, such as 0.95.")


def on_tasks(
    published: Sequence[Published], tasks: Collection[str], notes: list[str]
) -> list[Published]:
    """Those that have a task to stand beside."""
    if others := [one.task for one in published if one.task not in tasks]:
        notes.append(
            f"Published scores on {listed(others)} are left out: the tasks are {listed(tasks)}."
        )
    kept: dict[tuple[str, str, str], Published] = {}
    for one in published:
        if one.task in tasks and kept.setdefault((one.task, one.method, one.source), one) != one:
            raise MarlError(
                f"{one.source!r} is given two scores for {one.method!r} on {one.task!r}."
            )
    if (n_sources := len({one.source for one in kept.values()})) > MAX_SOURCES:
        raise MarlError(f"Up to {MAX_SOURCES} sources can be shown at once, not {n_sources}.")
    return list(kept.values())
