"""Learning curves as a figure for a paper: one panel for each task."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.cells import cell_len

from marl.core.errors import MarlError
from marl.core.optional import require
from marl.core.words import counted
from marl.results.curves import COLOURS, Axis, Band, band, lines, smoothed, title
from marl.results.differences import group_by
from marl.results.fonts import fonts_for
from marl.results.groups import Group, Grouping
from marl.results.runs import TEST_RETURN
from marl.results.tables import printable

FORMATS = (".png", ".svg", ".pdf")
MAX_PANELS = 36
MAX_METHODS = 24
_DASHES = ("solid", "dashed", "dashdot")
_STYLE = {
    "text.parse_math": False,  # a $ in a label is a $
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.xmargin": 0.01,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
}


@dataclass(frozen=True)
class Plot:
    metric: str = TEST_RETURN
    axis: Axis = "steps"
    until: float = math.inf
    smooth: int = 1
    panel_inches: tuple[float, float] = (4.2, 2.9)

    def bands(self, grouping: Grouping) -> dict[Group, Band]:
        """For each group that has something to draw. The others are noted in ``grouping``."""
        found = {}
        for group in grouping.groups:
            curves = [trial.curves([self.metric]).get(self.metric, []) for trial in group.trials]
            if seeds := lines(curves, self.axis, self.until):
                found[group] = band([smoothed(line, self.smooth) for line in seeds])
            if n_missing := len(curves) - len(seeds):
                verb = "has" if n_missing == 1 else "have"
                grouping.notes.append(
                    f"{n_missing} of {counted(len(curves), 'run')} of {group.method} on "
                    f"{group.task} {verb} no {self.metric} against {self.axis}."
                )
        return found

    def fonts(self, bands: Mapping[Group, Band], notes: list[str]) -> list[str]:
        """The families for ``style``. Letters that none has are noted."""
        labels = [self.metric, *(group.task + group.method for group in bands)]
        families, lacking = fonts_for(printable("".join(labels)))
        if lacking:
            notes.append(
                f"No installed font has the letters {lacking[:20]}, so a PNG or PDF shows boxes. "
                "Install one, such as Noto Sans CJK for Chinese, Japanese and Korean "
                "(apt install fonts-noto-cjk), or write an SVG, which uses its viewer's fonts."
            )
        return families

    def draw(self, bands: Mapping[Group, Band]) -> Any:
        """A matplotlib figure. Call it, and ``render``, within ``style()``."""
        panels = group_by(bands, lambda group: group.task)
        methods = list(dict.fromkeys(group.method for group in bands))
        if len(panels) > MAX_PANELS or len(methods) > MAX_METHODS:
            raise MarlError(
                f"A figure holds up to {MAX_METHODS} methods and {MAX_PANELS} tasks, not "
                f"{len(methods)} and {len(panels)}. Choose with --where, or pool with --ignore."
            )
        n_columns = 2 if len(panels) == 4 else min(len(panels), 3 if len(panels) < 10 else 4)
        n_rows = -(-len(panels) // n_columns)
        width, height = self.panel_inches[0] * n_columns, self.panel_inches[1] * n_rows
        figures = require("matplotlib.figure", "results")
        figure = figures.Figure((width, height), layout="constrained")
        handles = {}
        for index, (task, groups) in enumerate(panels.items()):
            axes = figure.add_subplot(n_rows, n_columns, index + 1)
            scale = self._label(axes, task, max(bands[group].x[-1] for group in groups))
            for group in groups:
                look = methods.index(group.method)
                handles[group.method] = _draw_band(axes, bands[group], scale, look)
        _add_legend(figure, bands, handles)
        return figure

    def _label(self, axes: Any, task: str, last_x: float) -> float:
        """Returns the unit of x."""
        letters = round(self.panel_inches[0] * 11)
        axes.set_title(_wrapped(printable(task), letters))
        axes.set_ylabel(printable(title(self.metric)))
        if self.axis == "steps":
            axes.set_xlabel("Environment steps")
            ticker = require("matplotlib.ticker", "results")
            axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
            axes.locator_params(axis="x", nbins=6, steps=[1, 2, 2.5, 5, 10])
            return 1.0
        unit, seconds = ("h", 3600) if last_x > 7200 else ("min", 60) if last_x > 180 else ("s", 1)
        axes.set_xlabel(f"Wall-clock time ({unit})")
        return seconds


def _add_legend(figure: Any, bands: Mapping[Group, Band], handles: dict[str, Any]) -> None:
    """Below the panels. The figure grows to hold it."""
    width, height = figure.get_size_inches()
    labels = []
    for method in handles:
        counts = sorted({b.n_seeds for g, b in bands.items() if g.method == method})
        seeds = f"{counts[0]}–{counts[-1]}" if counts[1:] else f"{counts[0]}"
        labels.append(_wrapped(f"{printable(method)}, n={seeds}", round(width * 12)))
    n_columns = max(1, int(width / (0.6 + 0.075 * max(map(cell_len, labels)))))
    legend = figure.legend(
        handles.values(), labels, loc="outside lower center", ncols=n_columns, frameon=False
    )
    figure.set_figheight(height + legend.get_window_extent().height / figure.dpi)


def _wrapped(words: str, letters: int) -> str:
    return textwrap.fill(words, letters * len(words) // cell_len(words)) if words else ""


def _draw_band(axes: Any, curve: Band, scale: float, look: int) -> Any:
    colour, x = COLOURS[look % len(COLOURS)], curve.x / scale
    axes.fill_between(x, curve.low, curve.high, color=colour, alpha=0.18, linewidth=0)
    if not curve.whole.all():
        axes.plot(x, curve.mean, color=colour, linewidth=1.1, linestyle="dotted")
    (line,) = axes.plot(
        x,
        np.where(curve.whole, curve.mean, np.nan),
        color=colour,
        linewidth=1.6,
        linestyle=_DASHES[look // len(COLOURS)],
        marker="o" if curve.whole.sum() == 1 else None,
    )
    return line


@contextmanager
def style(fonts: Sequence[str] = ("DejaVu Sans",)) -> Iterator[None]:
    """A context in which matplotlib has our settings."""
    settings = _STYLE | {"font.family": [*fonts, "sans-serif"]}
    with require("matplotlib", "results").rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # `Plot.fonts` notes them once
        yield


def render(figure: Any, suffix: str, dpi: int) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=suffix.removeprefix("."), dpi=dpi)
    return file.getvalue()
