"""``marl ls``: one line for each run."""

import json
import math
from typing import Any

from marl.cli import browsing
from marl.core.words import counted
from marl.results.differences import differing, significant, variant_keys
from marl.results.listing import (
    COLUMNS,
    HEADINGS,
    Row,
    cells,
    list_runs,
    select,
    sort,
    varied_settings,
)
from marl.results.runs import TEST_RETURN, find_runs
from marl.results.tables import as_columns, as_csv


def main(argv: list[str]) -> int:
    parser = browsing.choosing_parser(
        "ls", "List Sacred runs, with the latest and the best value of a statistic."
    )
    parser.add_argument("--sort", metavar="KEY", default="id", help="a column or a setting")
    parser.add_argument("-r", "--reverse", action="store_true", help="the highest first")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print a JSON list of runs")
    formats.add_argument("--csv", action="store_true", help="print comma-separated values")
    flags = parser.parse_intermixed_args(argv)

    runs = find_runs(flags.folders)
    if runs and flags.metric != TEST_RETURN:
        browsing.require_metric(runs, flags.metric)
    rows = select(sort(list_runs(runs, flags.metric), flags.sort, flags.reverse), flags.where)
    if flags.json or flags.csv:
        settings = [significant(row.run) for row in rows]
        keys = sorted({*differing(settings)}.union(*map(variant_keys, settings)) - {*COLUMNS})
        browsing.emit((_json if flags.json else _csv)(rows, keys))
    elif rows:
        varied = varied_settings(rows)
        table = [HEADINGS, *(cells(row, varied[row]) for row in rows)]
        browsing.emit(as_columns(table, to_the_right=range(4, 9)))
    elif runs:
        print(f"None of the {counted(len(runs), 'run')} meets the conditions.")
    else:
        print(f"There are no Sacred runs under {' or '.join(flags.folders)}.")
    return 0


def _json(rows: list[Row], keys: list[str]) -> str:
    def strict(value: Any) -> Any:  # JSON has no NaN
        return None if isinstance(value, float) and not math.isfinite(value) else value

    records = [{key: strict(value) for key, value in row.record(keys).items()} for row in rows]
    return "[" + ",".join(f"\n{json.dumps(record)}" for record in records) + "\n]"


def _csv(rows: list[Row], keys: list[str]) -> str:
    table = [[*COLUMNS, *keys], *(list(row.record(keys).values()) for row in rows)]
    return as_csv(table).removesuffix("\n")
