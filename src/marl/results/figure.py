"""Learning curves as a figure for a paper: one panel for each task, or one over all."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any, Literal, NamedTuple

import numpy as np
from rich.cells import cell_len

from marl.core.errors import MarlError
from marl.core.optional import require
from marl.core.words import counted
from marl.results.comparison import over_all_tasks
from marl.results.curves import (
    ALIKE_STEPS,
    COLOURS,
    Axis,
    Band,
    Line,
    band,
    iqm_band,
    lines,
    smoothed,
)
from marl.results.differences import group_by
from marl.results.fonts import fonts_for
from marl.results.groups import Group, Grouping
from marl.results.labels import Labels
from marl.results.published import Published
from marl.results.runs import TEST_RETURN
from marl.results.tables import printable

FORMATS = (".png", ".svg", ".pdf")
MAX_PANELS = 36
MAX_METHODS = 24
_DASHES = ("solid", "dashed", "dashdot")
_MARKERS = "Dso^vP<>Xph*"  # one for each of published.MAX_SOURCES
# Inches of a panel in print: the narrowest that is chosen, and the least that is allowed.
_NARROW, _LEAST, _LEAST_HEIGHT = 1.6, 1.0, 1.35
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
    "lines.linewidth": 1.6,
}
# For a figure that is set at its own size, beside text of 9 or 10 points.
_IN_PRINT = {
    "font.size": 7,
    "axes.titlesize": 8,
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "legend.columnspacing": 1.2,
}


class _Look(NamedTuple):
    colour: str
    dashes: str


@dataclass(frozen=True)
class Plot:
    metric: str = TEST_RETURN
    axis: Axis = "steps"
    until: float = math.inf
    smooth: int = 1
    panel_inches: tuple[float, float] = (4.2, 2.9)
    labels: Labels = field(default_factory=Labels)
    iqm: Literal["normalised", "raw"] | None = None  # one panel over all tasks
    width: float | None = None  # of the whole figure; the panels then keep only their shape
    n_columns: int | None = None

    def _seeds(self, grouping: Grouping) -> dict[Group, list[Line]]:
        """For each group that has something to draw. The others are noted in ``grouping``."""
        found = {}
        for group in grouping.groups:
            curves = [trial.curves([self.metric]).get(self.metric, []) for trial in group.trials]
            if seeds := lines(curves, self.axis, self.until):
                found[group] = seeds
            if n_missing := len(curves) - len(seeds):
                verb = "has" if n_missing == 1 else "have"
                grouping.notes.append(
                    f"{n_missing} of {counted(len(curves), 'run')} of {group.method} on "
                    f"{group.task} {verb} no {self.metric} against {self.axis}."
                )
        return found

    def bands(self, grouping: Grouping) -> dict[Group, Band]:
        seeds = self._seeds(grouping)
        if not self.iqm:
            return {group: band(self._smoothed(own)) for group, own in seeds.items()}
        tasks = dict.fromkeys(group.task for group in seeds)
        name = f"All {len(tasks)} tasks" if len(tasks) != 1 else next(iter(tasks))
        found = {}
        for method, each in over_all_tasks(seeds, grouping.notes, self.iqm != "raw").items():
            ends = [max(x[-1] for x, _ in own) for own in each]
            if max(ends) > ALIKE_STEPS * min(ends):
                grouping.notes.append(f"The IQM of {method} stops where its shortest task does.")
            found[Group(name, method, {}, [])] = iqm_band([*map(self._smoothed, each)])
        return found

    def _smoothed(self, seeds: Sequence[Line]) -> list[Line]:
        return [smoothed(line, self.smooth) for line in seeds]

    def fonts(
        self, bands: Mapping[Group, Band], notes: list[str], published: Sequence[Published] = ()
    ) -> list[str]:
        """The families for ``style``. Letters that none has are noted."""
        labels = [self._y_label, *(group.task + group.method for group in bands)]
        labels += [one.method + one.source for one in published]
        families, lacking = fonts_for(printable("".join(labels)))
        if lacking:
            notes.append(
                f"No installed font has the letters {lacking[:20]}, so a PNG or PDF shows boxes. "
                "Install one, such as Noto Sans CJK for Chinese, Japanese and Korean "
                "(apt install fonts-noto-cjk), or write an SVG, which uses its viewer's fonts."
            )
        return families

    def draw(
        self,
        bands: Mapping[Group, Band],
        published: Sequence[Published] = (),
        peers: Sequence[str] = (),
    ) -> Any:
        """A matplotlib figure. Call it, and ``render``, within ``style()``.

        ``peers`` are all methods, drawn or not, so that each has one colour in every figure.
        """
        panels = group_by(bands, lambda group: group.task)
        drawn = self.labels.ordered(group.method for group in bands)
        methods = [*self.labels.ordered([*peers, *drawn]), *(one.drawn_as for one in published)]
        looks = _looks(list(dict.fromkeys(methods)), self.labels.colours)
        if len(panels) > MAX_PANELS or len(looks) > MAX_METHODS:
            raise MarlError(
                f"A figure holds up to {MAX_METHODS} methods and {MAX_PANELS} tasks, not "
                f"{len(looks)} and {len(panels)}. Choose with --where, or pool with --ignore."
            )
        n_rows, n_columns, width, height = self._grid(len(panels))
        figures = require("matplotlib.figure", "results")
        figure = figures.Figure((width * n_columns, height * n_rows), layout="constrained")
        markers = dict(zip(dict.fromkeys(p.source for p in published), _MARKERS, strict=False))
        own, cited = {}, {}
        for index, task in enumerate(self.labels.ordered(panels)):
            axes = figure.add_subplot(n_rows, n_columns, index + 1)
            last_x = max(bands[group].x[-1] for group in panels[task])
            scale = self._label(axes, task, last_x, width, height)
            if self.width and index % n_columns:  # in print, room is short
                axes.set_ylabel("")
            if self.width and index + n_columns < len(panels) and self.axis == "steps":
                axes.set_xlabel("")
            for group in panels[task]:
                own[group.method] = _draw_band(axes, bands[group], scale, looks[group.method])
            for one in (one for one in published if one.task == task):
                level = _draw_level(axes, one, looks[one.drawn_as], markers[one.source])
                cited[f"{one.method} ({one.source})"] = level
        entries = [(self._legend_entry(method, bands), own[method]) for method in drawn]
        # Apart, since sources are long, and would leave room for one method in a row.
        _add_legend(figure, entries, "upper" if cited else "lower")
        if cited:
            _add_legend(figure, [*cited.items()], "lower")
        return figure

    def _grid(self, n_panels: int) -> tuple[int, int, float, float]:
        """The numbers of rows and of columns, and a panel's width and height."""
        n_columns = 2 if n_panels == 4 else 3 if n_panels < 10 else 4
        if self.width:
            most = max(1, int(self.width / _NARROW))
            n_columns = n_panels if n_panels <= most else min(n_columns, most)
        n_columns = min(self.n_columns or n_columns, n_panels)
        width, height = self.panel_inches
        if self.width:
            width, height = self.width / n_columns, self.width / n_columns * height / width
            if width < _LEAST:
                raise MarlError(f"{n_columns} panels don't fit side by side in that width.")
            height = max(height, _LEAST_HEIGHT)
        return -(-n_panels // n_columns), n_columns, width, height

    @property
    def _y_label(self) -> str:
        name = self.labels.of_metric(self.metric)
        return name + {None: "", "raw": " (IQM)", "normalised": " (normalised IQM)"}[self.iqm]

    def _label(self, axes: Any, task: str, last_x: float, width: float, height: float) -> float:
        """Returns the unit of x."""
        per_inch = 110 / axes.title.get_fontsize()  # letters
        room = width - 0.3 if self.width else width  # a title is centred beside the y-axis's text
        axes.set_title(_wrapped(printable(task), round(room * per_inch)))
        axes.set_ylabel(_wrapped(printable(self._y_label), round(height * per_inch)))
        if self.axis == "steps":
            axes.set_xlabel("Environment steps")
            ticker = require("matplotlib.ticker", "results")
            axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
            n_bins = 6 if width > 2.5 else 3
            axes.locator_params(axis="x", nbins=n_bins, steps=[1, 2, 2.5, 5, 10])
            return 1.0
        unit, seconds = ("h", 3600) if last_x > 7200 else ("min", 60) if last_x > 180 else ("s", 1)
        axes.set_xlabel(f"Wall-clock time ({unit})")
        return seconds

    def _legend_entry(self, method: str, bands: Mapping[Group, Band]) -> str:
        if method in self.labels.by_name.values():  # as the user wrote it
            return method
        counts = sorted({b.n_seeds for g, b in bands.items() if g.method == method})
        return f"{method}, n={counts[0]}" + (f"–{counts[-1]}" if counts[1:] else "")


def _looks(methods: Sequence[str], chosen: Mapping[str, str]) -> dict[str, _Look]:
    """The user's colours, and for the other methods those of ours that are left."""
    colours = require("matplotlib.colors", "results")
    for method, colour in chosen.items():
        if not colours.is_color_like(colour):
            raise MarlError(f"{colour!r}, for {method!r}, is not a colour, such as #0072B2 or red.")
    taken = {colours.to_hex(chosen[method]) for method in methods if method in chosen}
    free = [colour for colour in COLOURS if colour.lower() not in taken] or COLOURS
    ours = cycle(_Look(colour, dashes) for dashes in _DASHES for colour in free)
    return {m: _Look(chosen[m], "solid") if m in chosen else next(ours) for m in methods}


def _add_legend(figure: Any, entries: Sequence[tuple[str, Any]], side: str) -> None:
    """Outside the panels, in as many columns as fit. The figure grows to hold it."""
    width, height = figure.get_size_inches()
    per_inch = 108 / require("matplotlib", "results").rcParams["font.size"]  # letters
    labels = [_wrapped(printable(label), round(width * per_inch)) for label, _ in entries]
    handles = [handle for _, handle in entries]
    for n_rows in range(1, len(entries) + 1):
        n_columns = -(-len(entries) // n_rows)
        legend = figure.legend(
            handles, labels, loc=f"outside {side} center", ncols=n_columns, frameon=False
        )
        if n_columns == 1 or legend.get_window_extent().width < 0.98 * width * figure.dpi:
            break
        legend.remove()
    figure.set_figheight(height + legend.get_window_extent().height / figure.dpi)


def _wrapped(words: str, letters: int) -> str:
    return textwrap.fill(words, letters * len(words) // cell_len(words)) if words else ""


def _draw_band(axes: Any, curve: Band, scale: float, look: _Look) -> Any:
    colour, x = look.colour, curve.x / scale
    axes.fill_between(x, curve.low, curve.high, color=colour, alpha=0.18, linewidth=0)
    if not curve.whole.all():
        axes.plot(x, curve.mean, color=colour, linewidth=1.1, linestyle="dotted")
    (line,) = axes.plot(
        x,
        np.where(curve.whole, curve.mean, np.nan),
        color=colour,
        linestyle=look.dashes,
        marker="o" if curve.whole.sum() == 1 else None,
    )
    return line


def _draw_level(axes: Any, published: Published, look: _Look, marker: str) -> Any:
    """A line across the panel, in its method's colour. The mark at its end tells the source."""
    line = axes.axhline(float(published.score), color=look.colour, linewidth=0.8, dashes=(5, 3))
    line.set(marker=marker, markevery=[1], markersize=4, markerfacecolor="white", clip_on=False)
    axes.autoscale(axis="y")  # with a margin beyond it
    return line


@contextmanager
def style(fonts: Sequence[str] = ("DejaVu Sans",), in_print: bool = False) -> Iterator[None]:
    """A context in which matplotlib has our settings."""
    settings = _STYLE | {"font.family": [*fonts, "sans-serif"]} | (_IN_PRINT if in_print else {})
    with require("matplotlib", "results").rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # `Plot.fonts` notes them once
        yield


def render(figure: Any, suffix: str, dpi: int) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=suffix.removeprefix("."), dpi=dpi)
    return file.getvalue()
