"""``marl table``: final scores as tasks by methods, for a paper."""

from typing import get_args

from marl.cli import browsing
from marl.cli.flags import add_option, within
from marl.core.errors import MarlError
from marl.results.comparison import finished_trials
from marl.results.printing import Printer
from marl.results.published import on_tasks
from marl.results.scoreboard import Interval, Scoreboard
from marl.results.tables import beyond_pdflatex

_FORMATS = {"latex": Printer.latex, "markdown": Printer.markdown, "csv": Printer.csv}
_SUFFIXES = {".tex": "latex", ".md": "markdown", ".csv": "csv"}


def main(argv: list[str]) -> int:
    parser = browsing.paper_parser(
        "table", "Tabulate final scores. The best is bold only where the runs support it."
    )
    browsing.add_output(parser, _SUFFIXES, "a .tex, .md or .csv file")
    parser.add_argument(
        "--format", choices=_FORMATS, help="print it in this form (default without -o: markdown)"
    )
    parser.add_argument(
        "--interval",
        choices=get_args(Interval),
        default="t",
        help="95%% by Student's t (the default) or the bootstrap, or the standard deviation",
    )
    add_option(parser, "--decimals N", within(int, 0, 6), 2, "digits after the point")
    parser.add_argument("--percent", action="store_true", help="multiply the scores by 100")
    parser.add_argument("--lowest", action="store_true", help="the lowest score is the best")
    flags = parser.parse_intermixed_args(argv)

    grouping, labels, published = browsing.labelled_groups(flags)
    notes, files = grouping.notes, flags.output or []
    try:
        if not (finished := finished_trials(grouping, flags.metric, flags.until)):
            raise MarlError("No run has a score. With --until STEP, those that reached it do.")
        board = Scoreboard.of(finished, notes, flags.interval, not flags.raw, flags.lowest)
        published = on_tasks(published, board.tasks, notes)
        printer = Printer(board, flags.metric, labels, published, flags.decimals, flags.percent)

        def document(form: str) -> str:
            text = _FORMATS[form](printer)
            if form == "latex" and (letters := beyond_pdflatex(text)):
                notes.append(
                    f"pdfLaTeX may lack the letters {letters[:20]}. Compile with XeLaTeX or "
                    "LuaLaTeX and a font that has them, or rename with --labels."
                )
            return text

        for path in files:
            browsing.write(
                path, document(_SUFFIXES[path.suffix.lower()]).encode("utf-8", "replace")
            )
        if flags.format or not files:
            browsing.emit(document(flags.format or "markdown").removesuffix("\n"))
    finally:
        browsing.warn(notes)
    return 0
