import csv
import io

import pytest
from markdown_it import MarkdownIt

from marl.results.tables import as_columns, as_csv, as_latex, as_markdown
from tests.results.written import HOSTILE


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", " =1", "\r=1"])
def test_a_formula_is_text_in_csv(formula):
    written = as_csv([[formula, -1.5, 'a,"b"\n=c', "a\r=b"]])
    assert list(csv.reader(io.StringIO(written, newline=""))) == [
        [f"'{formula}", "-1.5", 'a,"b"\n=c', "a\r=b"]
    ]


@pytest.mark.parametrize(
    "words",
    [HOSTILE, "a|b \\| `c`", "*a* _b_ ~~c~~ snake_case", "![a](b) [c](d) &amp;", "5 [4, 6]"],
)
def test_markdown_renders_as_the_same_text(words):
    tokens = MarkdownIt("js-default", {"html": True}).parse(as_markdown([["name"], [words]]))
    _, cell = (token for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell.children] == [("text", words)]


def test_latex_is_escaped():
    row = as_latex([["a", "b"], ["[1] 5% & $x_1^2$", "\\input{a}~#<"]]).splitlines()[4]
    assert row == (
        r"{[}1] 5\% \& \$x\_1\textasciicircum{}2\$ & "
        r"\textbackslash{}input\{a\}\textasciitilde{}\#\textless{} \\"
    )


def test_a_terminal_gets_straight_columns_and_no_control_codes():
    lines = as_columns([["실험", "1"], ["\x1b[2J\n", "22"]], to_the_right=[1]).splitlines()
    assert lines == ["실험        1", r"\x1b[2J\n  22"]


def test_a_terminal_gets_markup_as_text_and_long_cells_whole():
    cells = ["[bold]x[/] :smile:", "word " * 500 + "end"]
    assert as_columns([cells]) == "  ".join(cells)
