"""Writing a table as text. In every format, a user's words stay words."""

import csv
import io
import math
import re
import sys
from collections.abc import Collection, Sequence
from typing import Any

import rich.table
from rich.console import Console
from rich.text import Text

from marl.results.differences import text

Table = Sequence[Sequence[str]]  # the first row is the heading

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # Braced, since after the \\ that ends a row these would be read as its options.
    "[": "{[}",
    "*": "{*}",
}


def printable(words: str) -> str:
    """On one line, and without control codes for a terminal to obey."""
    if words.isprintable():
        return words
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in words)


def brief(value: Any) -> str:
    """A measured number to four digits; nothing as a dash."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    return text(value)


def as_columns(table: Table, to_the_right: Collection[int] = ()) -> str:
    """For a terminal."""
    grid = rich.table.Table.grid(padding=(0, 2))
    # One row of tall cells: rich takes several times as long over many rows.
    columns = [Text("\n".join(map(printable, column))) for column in zip(*table, strict=True)]
    for index in to_the_right:
        columns[index].justify = "right"
    grid.add_row(*columns)
    lines = Console(width=sys.maxsize).render_lines(grid, pad=False)
    return "\n".join("".join(piece.text for piece in line).rstrip() for line in lines)


def as_csv(table: Sequence[Sequence[Any]]) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe. Numbers stay numbers."""

    def cell(value: Any) -> Any:
        if isinstance(value, str) and re.match(r"[\t\r]|\s*[=+\-@]", value):
            return f"'{value}"
        if isinstance(value, float) and not math.isfinite(value):
            return None
        return text(value) if isinstance(value, list | dict) else value

    lines = []
    for row in table:
        line = io.StringIO()
        csv.writer(line).writerow(map(cell, row))  # with this line end, it quotes both \r and \n
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


def as_markdown(table: Table) -> str:
    heading, *rows = ([markdown_text(cell) for cell in row] for row in table)
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))


def markdown_text(words: str) -> str:
    # An underscore inside a word means nothing, and a bracket nothing without "](" or "][".
    return re.sub(
        r"[\\`*<>|&~$#]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(words)
    )


def as_latex(table: Table) -> str:
    """A ``tabular`` with the rules of the package booktabs."""
    heading, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in table)
    begin = f"\\begin{{tabular}}{{{'l' * len(table[0])}}}"
    lines = [begin, r"\toprule", heading, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def latex_text(words: str) -> str:
    return "".join(_LATEX.get(character, character) for character in printable(words))
