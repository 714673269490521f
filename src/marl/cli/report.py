"""``marl report``: runs, curves and statistics as one HTML file, or as tables and data."""

import json
from pathlib import Path

from marl.cli import browsing
from marl.core.errors import MarlError
from marl.results import marl_eval
from marl.results.comparison import DOCUMENTS, compare, finished_trials, paper_tables, score_table
from marl.results.listing import list_runs
from marl.results.report import render_page


def main(argv: list[str]) -> int:
    parser = browsing.comparing_parser(
        "report", "Compare runs: a table, curves, settings that differ, and statistics."
    )
    browsing.add_output(
        parser,
        (".html", *DOCUMENTS, ".json"),
        "the page (.html), tables (.md, .tex) or marl-eval's .json (default: report.html)",
    )
    flags = parser.parse_intermixed_args(argv)
    metric, until = flags.metric, flags.until

    grouping, runs = browsing.chosen_groups(flags)
    try:
        finished = finished_trials(grouping, metric, until)
        comparisons = compare(finished, grouping.notes)
        tables = paper_tables(metric, score_table(finished), comparisons)
        for path in flags.output or [Path("report.html")]:
            suffix = path.suffix.lower()
            if suffix == ".html":
                rows = list_runs(runs, metric)
                content = render_page(rows, grouping, comparisons, tables, metric, until)
            elif not finished:
                raise MarlError("No run has finished. Use --until STEP to compare them so far.")
            elif suffix == ".json":
                content = json.dumps(marl_eval.export(finished, metric, until, grouping.notes))
            else:
                content = DOCUMENTS[suffix](tables)
            browsing.write(path, content.encode("utf-8", "replace"))
    finally:
        browsing.warn(grouping.notes)
    return 0
