"""``marl plot``: learning curves, grouped over seeds."""

import argparse
import re
from pathlib import Path

from marl.cli import browsing
from marl.cli.flags import add_option
from marl.core.errors import MarlError
from marl.core.optional import require
from marl.results.figure import FORMATS, Plot, render, style
from marl.results.files import number


def main(argv: list[str]) -> int:
    parser = browsing.comparing_parser(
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
    flags = parser.parse_intermixed_args(argv)

    require("matplotlib", "results")  # before reading the runs, which may take long
    grouping, _ = browsing.chosen_groups(flags)
    plot = Plot(flags.metric, flags.x, flags.until, flags.smooth, flags.size)
    bands = plot.bands(grouping)
    fonts = plot.fonts(bands, grouping.notes)
    browsing.warn(grouping.notes)
    if not bands:
        raise MarlError("That leaves nothing to draw.")
    with style(fonts):
        figure = plot.draw(bands)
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


def _inches(word: str) -> tuple[float, float]:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)x([0-9]+(?:\.[0-9]+)?)", word)
    if not match or not all(1.5 <= float(side) <= 12 for side in match.groups()):
        raise argparse.ArgumentTypeError(f"'{word}' is not like 3.3x2.4, with sides of 1.5 to 12")
    return float(match[1]), float(match[2])
