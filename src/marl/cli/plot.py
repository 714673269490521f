"""``marl plot``: learning curves, grouped over seeds."""

import argparse
import re
from pathlib import Path

from marl.cli import browsing
from marl.cli.flags import add_option, within
from marl.core.errors import MarlError
from marl.core.optional import require
from marl.results.figure import FORMATS, Plot, render, style
from marl.results.files import number
from marl.results.published import on_tasks

_WIDTHS = {"column": "3.25in", "page": "6.75in"}  # of a paper in two columns
_PER_INCH = {"in": 1.0, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # TeX's point


def main(argv: list[str]) -> int:
    parser = browsing.paper_parser(
        "plot", "Draw each method's mean over seeds, with a 95% bootstrap interval, for each task."
    )
    browsing.add_output(parser, FORMATS, "a .png, .svg or .pdf file (default: curves.png)")
    parser.add_argument("--x", choices=("steps", "time"), default="steps", help="the x-axis")
    parser.add_argument(
        "--smooth",
        type=_window,
        default=1,
        metavar="N",
        help="average over N points, an odd number",
    )
    size = "{}x{}".format(*Plot.panel_inches)
    add_option(parser, "--size WxH", _inches, size, "of one panel, in inches")
    add_option(parser, "--dpi DPI", _dpi, 200, "of a PNG")
    parser.add_argument(
        "--width",
        type=_width,
        help="of the whole figure in print: column, page, or a length such as 8.5cm or 241pt",
    )
    parser.add_argument(
        "--columns", type=within(int, 1, 12), metavar="N", help="panels side by side"
    )
    parser.add_argument(
        "--iqm", action="store_true", help="draw one panel: the interquartile mean over all tasks"
    )
    flags = parser.parse_intermixed_args(argv)
    if flags.raw and not flags.iqm:
        parser.error("argument --raw: it needs --iqm")
    if flags.published and flags.iqm:
        parser.error("argument --published: its scores are of single tasks, so not with --iqm")

    require("matplotlib", "results")  # before reading the runs, which may take long
    grouping, labels, published = browsing.labelled_groups(flags)
    plot = Plot(
        *(flags.metric, flags.x, flags.until, flags.smooth, flags.size),
        labels=labels,
        iqm=("raw" if flags.raw else "normalised") if flags.iqm else None,
        width=flags.width,
        n_columns=flags.columns,
    )
    bands = plot.bands(grouping)
    published = on_tasks(published, dict.fromkeys(group.task for group in bands), grouping.notes)
    fonts = plot.fonts(bands, grouping.notes, published)
    browsing.warn(grouping.notes)
    if not bands:
        raise MarlError("That leaves nothing to draw.")
    with style(fonts, in_print=bool(flags.width)):
        peers = [group.method for group in grouping.groups] if flags.iqm else []
        figure = plot.draw(bands, published, peers)
        for path in flags.output or [Path("curves.png")]:
            browsing.write(path, render(figure, path.suffix.lower(), flags.dpi))
    return 0


def _window(word: str) -> int:
    if not re.fullmatch(r"[0-9]{0,8}[13579]", word):
        raise argparse.ArgumentTypeError(f"'{word}' is not an odd number, such as 5")
    return int(word)


def _dpi(word: str) -> int:
    if not 50 <= number(word) <= 600:
        raise argparse.ArgumentTypeError(f"'{word}' is not a number from 50 to 600")
    return round(float(word))


def _width(word: str) -> float:
    """In inches."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)(in|cm|mm|pt)?", _WIDTHS.get(word, word))
    if not match or not 1.5 <= (inches := float(match[1]) / _PER_INCH[match[2] or "in"]) <= 20:
        raise argparse.ArgumentTypeError(
            f"'{word}' is not column, page, or a length of 1.5 to 20 inches, such as 8.5cm"
        )
    return inches


def _inches(word: str) -> tuple[float, float]:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)x([0-9]+(?:\.[0-9]+)?)", word)
    if not match or not all(1.5 <= float(side) <= 12 for side in match.groups()):
        raise argparse.ArgumentTypeError(f"'{word}' is not like 3.3x2.4, with sides of 1.5 to 12")
    return float(match[1]), float(match[2])
