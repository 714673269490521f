"""Writing a table as text. In every format, a user's words stay words."""

import csv
import io
import math
import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import rich.table
from rich.console import Console
from rich.text import Text

from marl.results.differences import text

Table = Sequence[Sequence[str]]  # the first row is the heading

# pdfLaTeX has these only as mathematics, and names such as Q(λ) need them.
_SYMBOLS = dict(
    pair.split(":")
    for pair in [
        "α:alpha",
        "β:beta",
        "γ:gamma",
        "δ:delta",
        "ε:varepsilon",
        "ϵ:epsilon",
        "ζ:zeta",
        "η:eta",
        "θ:theta",
        "ι:iota",
        "κ:kappa",
        "λ:lambda",
        "μ:mu",
        "ν:nu",
        "ξ:xi",
        "π:pi",
        "ρ:rho",
        "σ:sigma",
        "τ:tau",
        "υ:upsilon",
        "φ:varphi",
        "ϕ:phi",
        "χ:chi",
        "ψ:psi",
        "ω:omega",
        "Γ:Gamma",
        "Δ:Delta",
        "Θ:Theta",
        "Λ:Lambda",
        "Ξ:Xi",
        "Π:Pi",
        "Σ:Sigma",
        "Φ:Phi",
        "Ψ:Psi",
        "Ω:Omega",
        "±:pm",
        "×:times",
        "≤:leq",
        "≥:geq",
        "≈:approx",
        "∞:infty",
    ]
)
_LATEX = {
    **{letter: f"$\\{name}$" for letter, name in _SYMBOLS.items()},
    "−": "$-$",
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


def listed(names: Iterable[str], most: int = 10) -> str:
    """For a message: each once, in quotes."""
    quoted = [f"'{name}'" for name in dict.fromkeys(names)]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if quoted[most:] else "")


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


def markdown_text(words: str) -> str:
    # An underscore inside a word means nothing, and a bracket nothing without "](" or "][".
    return re.sub(
        r"[\\`*<>|&~$#]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(words)
    )


def as_markdown(table: Table, escape: Callable[[str], str] = markdown_text) -> str:
    heading, *rows = ([escape(cell) for cell in row] for row in table)
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))


def latex_text(words: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in printable(words))
    return re.sub(r"-(?=-)|[!?](?=`)", r"\g<0>{}", escaped)  # TeX would join each pair into one


def beyond_pdflatex(document: str) -> str:
    """Its letters that are neither Latin nor common punctuation."""
    return "".join(sorted({c for c in document if c > "\u017f" and c not in "–—‘’“”…†‡"}))


def as_latex(
    table: Table,
    escape: Callable[[str], str] = latex_text,
    align: str = "l",
    rules_after: Collection[int] = (),
) -> str:
    """A ``tabular`` with the rules of the package booktabs. ``align`` spares the first column."""
    lines = [f"\\begin{{tabular}}{{l{align * (len(table[0]) - 1)}}}", r"\toprule"]
    for index, row in enumerate(table):
        lines.append(" & ".join(map(escape, row)) + r" \\")
        if index == 0 or index in rules_after:
            lines.append(r"\midrule")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"]) + "\n"
