"""A scoreboard as LaTeX, Markdown or CSV."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from string import ascii_lowercase
from typing import Any, NamedTuple

from marl.results.labels import Labels
from marl.results.published import Published
from marl.results.runs import natural
from marl.results.scoreboard import Score, Scoreboard, Standing
from marl.results.tables import as_csv, as_latex, as_markdown, latex_text, markdown_text

_ABSENT = "–"
_INTERVALS = {
    "t": ", ± the half-width of its 95% t interval",
    "bootstrap": ", with its 95% bootstrap interval",
    "sd": ", ± the runs' standard deviation",
    "none": "",
}


class _Markup(NamedTuple):
    text: Callable[[str], str]
    minus: str
    bold: str
    raised: str


_LATEX = _Markup(latex_text, "−", r"\textbf{%s}", r"\textsuperscript{%s}")
_MARKDOWN = _Markup(markdown_text, "-", "**%s**", "<sup>%s</sup>")


class _Row(NamedTuple):
    name: str
    standing: Standing
    is_overall: bool = False


@dataclass(frozen=True)
class Printer:
    board: Scoreboard
    metric: str
    labels: Labels
    published: Sequence[Published] = ()
    decimals: int = 2
    percent: bool = False

    def latex(self) -> str:
        """With no float round it, so that the caption and the label stay in the user's paper."""
        rules = [len(self.board.tasks)] if self.board.overall else []
        tabular = as_latex(self._cells(_LATEX), escape=str, align="c", rules_after=rules)
        notes = "".join(f"{line}\\par\n" for line in self._footnotes(_LATEX))
        return (
            f"% Needs \\usepackage{{booktabs}}\n{tabular}"
            f"\\par\\smallskip\n{{\\footnotesize\\raggedright\n{notes}}}\n"
        )

    def markdown(self) -> str:
        notes = "".join(f"\n{line}\n" for line in self._footnotes(_MARKDOWN))
        return as_markdown(self._cells(_MARKDOWN), escape=str) + notes

    def csv(self) -> str:
        """One number to a cell."""
        ends = () if self.board.interval == "none" else (" low", " high")
        heading = ["Task", *(m + part for m in self._methods for part in ("", *ends, " runs"))]
        heading.append("Best")
        for method, source in self._cited:
            heading += [f"{method} ({source})", f"{method} ({source}) error"]
        table: list[list[Any]] = [heading]
        for row in self._rows:
            cells: list[Any] = [row.name]
            for method in self._methods:
                score = row.standing.scores.get(method)
                numbers = [*self._rounded(score, row), score.n_runs] if score else [None] * 4
                cells += numbers if ends else [numbers[0], numbers[-1]]
            cells.append(row.standing.best)
            table.append(cells + [n for column in self._cited for n in self._quoted(column, row)])
        return as_csv(table)

    @cached_property
    def _methods(self) -> list[str]:
        methods = {method for standing in self.board.tasks.values() for method in standing.scores}
        return self.labels.ordered(sorted(methods, key=natural))

    @cached_property
    def _cited(self) -> list[tuple[str, str]]:
        """The columns of published scores: a method and a source."""
        given = dict.fromkeys((one.method, one.source) for one in self.published)
        return sorted(given, key=lambda column: self._marks[column[1]])

    @cached_property
    def _marks(self) -> dict[str, str]:
        """Letters, since numbers would be taken for the paper's citations."""
        sources = dict.fromkeys(one.source for one in self.published)
        return dict(zip(sources, ascii_lowercase, strict=False))

    @cached_property
    def _rows(self) -> list[_Row]:
        tasks, overall = self.board.tasks, self.board.overall
        rows = [_Row(task, tasks[task]) for task in self.labels.ordered(tasks)]
        name = "Normalised IQM" if self.board.normalised else "IQM"
        return [*rows, _Row(name, overall, is_overall=True)] if overall else rows

    def _rounded(self, score: Score, row: _Row) -> list[Decimal | None]:
        """The value, and the ends of its interval."""
        return [self._round(float(number), row) for number in score.estimate]

    def _round(self, number: float, row: _Row) -> Decimal | None:
        if not math.isfinite(number):
            return None
        if row.is_overall and self.board.normalised:  # from 0 to 1, whatever the scores' size
            return Decimal(f"{number:z.{max(self.decimals, 2)}f}")
        return Decimal(f"{number * (100 if self.percent else 1):z.{self.decimals}f}")

    def _quoted(self, column: tuple[str, str], row: _Row) -> list[Decimal | None]:
        """A published score and its error, with no more digits than their source gave."""

        def rounded(number: Decimal) -> Decimal:
            number = number.scaleb(2) if self.percent else number
            given = max(0, -int(number.as_tuple().exponent))
            return Decimal(f"{number:z.{min(given, self.decimals)}f}")

        for one in self.published:
            if (one.task, one.method, one.source) == (row.name, *column) and not row.is_overall:
                return [rounded(one.score), None if one.error is None else rounded(one.error)]
        return [None, None]

    def _cells(self, markup: _Markup) -> list[list[str]]:
        def written(numbers: str, bold: bool = False) -> str:
            value, space, rest = markup.text(numbers.replace("-", markup.minus)).partition(" ")
            return (markup.bold % value if bold else value) + space + rest

        heading = [markup.text(name) for name in ("Task", *self._methods)]
        heading += [markup.text(m) + markup.raised % self._marks[s] for m, s in self._cited]
        table = [heading]
        for row in self._rows:
            own = (written(self._own(m, row), m == row.standing.best) for m in self._methods)
            cited = (written(_plus_minus(*self._quoted(column, row))) for column in self._cited)
            table.append([markup.text(row.name), *own, *cited])
        return table

    def _own(self, method: str, row: _Row) -> str:
        if not (score := row.standing.scores.get(method)):
            return _ABSENT
        value, low, high = self._rounded(score, row)
        if low is None or high is None or self.board.interval == "none":
            return _plus_minus(value, None)
        if row.is_overall or self.board.interval == "bootstrap":
            return f"{value:f} [{low:f}, {high:f}]"
        reach = float(score.estimate.high - score.estimate.value)
        return _plus_minus(value, self._round(reach, row))

    def _footnotes(self, markup: _Markup) -> Iterator[str]:
        yield markup.text(" ".join(self._method_in_words()))
        for source, mark in self._marks.items():
            yield f"{markup.raised % mark} {markup.text(f'Published: {source}')}"

    def _method_in_words(self) -> Iterator[str]:
        board = self.board
        counts = [s.n_runs for standing in board.tasks.values() for s in standing.scores.values()]
        runs = _span(str(min(counts)), str(max(counts))) + (" runs" if max(counts) > 1 else " run")
        steps = _span(_short(min(board.steps)), _short(max(board.steps)))
        metric = self.labels.of_metric(self.metric) + (" (%)" if self.percent else "")
        interval = _INTERVALS[board.interval] if max(counts) > 1 else ""
        # A fixed first word, since Markdown would read a metric called "1." as a list.
        yield f"Scores: {metric} after {steps} steps, as the mean of {runs}{interval}."
        if len(self._methods) > 1:
            end = "lowest" if board.lowest_wins else "highest"
            yield f"Bold: the {end}, where Welch's t-test at 5% tells it from each other method."
        if board.overall:
            scaled = ", each scaled from 0 to 1" if board.normalised else ""
            yield f"IQM: the interquartile mean over {len(board.tasks)} tasks{scaled}."
            if interval:
                yield "Its interval is by stratified bootstrap, at 95%."
            if len(board.overall.scores) > 1:
                yield "It is bold where its interval overlaps no other."


def _plus_minus(value: Decimal | None, reach: Decimal | None) -> str:
    if value is None:
        return _ABSENT
    return f"{value:f}" if reach is None else f"{value:f} ± {reach:f}"


def _span(least: str, most: str) -> str:
    return least if least == most else f"{least} to {most}"


def _short(steps: float) -> str:
    """To three digits: 2M for 2,000,480."""
    steps = float(f"{steps:.3g}")
    unit, size = ("M", 1e6) if steps >= 1e6 else ("k", 1e3) if steps >= 1e3 else ("", 1)
    return f"{steps / size:g}{unit}"
