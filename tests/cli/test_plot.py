import re
import sys
from xml.etree import ElementTree

import pytest
from PIL import Image

from marl.cli import main
from marl.cli import plot as command
from marl.results.figure import Plot, style
from tests.results.written import HOSTILE, grouped, write_run, write_sweep


def test_each_format(tmp_path):
    write_sweep(tmp_path)
    png, svg, pdf = files = [tmp_path / "new" / f"a.{kind}" for kind in ("png", "svg", "PDF")]
    assert main(["plot", str(tmp_path), *(f"--output={file}" for file in files)]) == 0
    assert Image.open(png).width == 2 * 4.2 * 200
    assert {"maze", "race", "qmix, n=3", "Test return"} <= {
        *ElementTree.parse(svg).getroot().itertext()
    }
    assert b"/FontFile2" in pdf.read_bytes() and b"/Type3" not in pdf.read_bytes()


@pytest.mark.parametrize("axis, x", [("steps", [0, 100, 200]), ("time", [0, 1, 2])])
def test_it_draws_the_mean_and_its_interval(tmp_path, axis, x):
    write_sweep(tmp_path)
    write_run(tmp_path, (99,), steps=[200], evaluate=True, checkpoint_path="token1")
    plot = Plot(axis=axis)
    with style():
        maze, _ = plot.draw(plot.bands(grouped(tmp_path))).axes
    assert [values.tolist() for values in maze.lines[0].get_data()] == [x, [0, 1, 5]]
    outline = maze.collections[0].get_paths()[0].vertices
    assert {y for at, y in outline if at == x[-1]} == {4, 6}


def test_labels_stay_text(tmp_path):
    write_run(tmp_path, name=f"_{HOSTILE}", task="$a_$")
    assert main(["plot", str(tmp_path), "--size", "8x3", "-o", str(tmp_path / "a.svg")]) == 0
    words = {*ElementTree.parse(tmp_path / "a.svg").getroot().itertext()}
    assert {f"_{HOSTILE}, n=1", "$a_$"} <= words


@pytest.mark.parametrize(
    "flag",
    [
        *("--smooth=2", "--size=99x3", "--dpi=1e5", "--until=x", "-oa.jpg"),
        *("--width=1cm", "--width=wide", "--columns=0", "--raw", "--iqm --published=a.csv"),
    ],
)
def test_a_flag_out_of_bounds_is_refused(tmp_path, capsys, flag):
    with pytest.raises(SystemExit):
        main(["plot", str(tmp_path), *flag.split()])
    assert "error: argument" in capsys.readouterr().err


def test_nothing_to_draw_is_explained(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = write_run(tmp_path)
    (folder / "metrics.json").unlink()  # as in PyMARL

    def failure(*words):
        assert main(["plot", ".", *words]) == 1
        return capsys.readouterr().err

    assert "has no test_return_mean against time" in failure("--x", "time")
    assert "none is a training run that meets" in failure("-w", "seed=5")
    assert "They have: test_return_mean" in failure("--metric", "wins")
    assert "Can't write" in failure("-o", str(folder / "run.json" / "a.png"))
    for lr in range(24):
        write_run(tmp_path, lr=lr)
    assert "up to 24 methods" in failure()
    monkeypatch.setitem(sys.modules, "matplotlib.font_manager", None)
    assert 'pip install -e ".[results]"' in failure()
    assert not list(tmp_path.glob("*.png"))


@pytest.mark.filterwarnings("error:Glyph")
def test_letters_come_from_any_font_that_has_them_or_are_noted(tmp_path, capsys):
    # Of the fonts that come with matplotlib, STIX has the first letter, and none the second.
    write_run(tmp_path, name="の\U0003134a")
    assert main(["plot", str(tmp_path), f"--output={tmp_path / 'a.pdf'}"]) == 0
    (note,) = capsys.readouterr().err.splitlines()
    assert "the letters \U0003134a," in note and "Noto Sans CJK" in note
    assert (tmp_path / "a.pdf").read_bytes().count(b"/FontFile") >= 2


@pytest.fixture
def drawn(tmp_path, monkeypatch):
    """Runs the command, with keywords for the contents of its files, and returns the figure."""
    figures, render = [], command.render
    monkeypatch.setattr(command, "render", lambda *args: figures.append(args[0]) or render(*args))
    monkeypatch.chdir(tmp_path)

    def run(words="", status=0, **files):
        for flag, content in files.items():
            (tmp_path / f"{flag}.csv").write_text(content, encoding="utf-8")
            words += f" --{flag} {flag}.csv"
        assert main(["plot", ".", "-o", "a.pdf", *words.split()]) == status
        return figures and figures[-1]

    return run


def legends(figure):
    return [
        (words.get_text(), line.get_color())
        for legend in figure.legends
        for words, line in zip(legend.texts, legend.get_lines(), strict=True)
    ]


def test_the_iqm_over_tasks(tmp_path, drawn, capsys):
    write_sweep(tmp_path)
    write_run(tmp_path, name="iql")
    figure = drawn("--iqm")
    (axes,) = figure.axes
    # In sixths of the best, the middle four are 4 5 5 6 for qmix, and 1 2 2 5 for vdn.
    qmix, vdn = (line.get_ydata() * 6 for line in axes.lines)
    assert [*qmix, *vdn] == pytest.approx([0, 1, 5, 0, 1, 2.5])
    ends = [6 * y for x, y in axes.collections[0].get_paths()[0].vertices if x == 200]
    assert 4 <= min(ends) < 5 < max(ends) <= 6
    assert "iql has scores on 1 of 2 tasks" in capsys.readouterr().err
    assert [c for _, c in legends(figure)] == [c for _, c in legends(drawn())[1:]]
    assert drawn("--iqm --raw").axes[0].lines[0].get_ydata().tolist() == [0, 5.5, 25.25]


def test_the_iqm_outlasts_a_run_but_not_a_task(tmp_path, drawn, capsys):
    write_run(tmp_path, (0, 1, 2, 3, 4, 5), task="long")
    write_run(tmp_path, (0, 1, 2, 7), task="short")
    write_run(tmp_path, (0, 4), task="short", status="FAILED")
    dotted, solid = drawn("--iqm --raw").axes[0].lines
    assert dotted.get_xydata().tolist() == [[0, 0], [100, 2], [200, 2], [300, 5]]
    assert solid.get_ydata() == pytest.approx([0, 2, float("nan"), float("nan")], nan_ok=True)
    assert "stops where its shortest task does" in capsys.readouterr().err


def test_labels_order_colours_and_published_scores(tmp_path, drawn, capsys):
    write_sweep(tmp_path)
    labels = "name,label,colour\nvdn,_V $a$ 5%,#0072b2\nrace,R#1\ntest_return_mean,Wins"
    figure = drawn(labels=labels, published="task,method,score,source\nrace,VDN,90,Doe & Roe")
    race, maze = figure.axes
    assert (race.get_title(), maze.get_title(), race.get_ylabel()) == ("R#1", "maze", "Wins")
    assert legends(figure) == [
        ("_V $a$ 5%", "#0072b2"),
        ("qmix, n=3", "#D55E00"),  # our first colour is taken
        ("VDN (Doe & Roe)", "#0072b2"),
    ]
    assert race.lines[-1].get_ydata() == [90, 90] and race.get_ylim()[1] > 90
    assert len(maze.lines) == 2
    drawn(labels="name,colour\nvdn,bleu", status=1)
    assert "'bleu', for 'vdn', is not a colour" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "inches", "n_columns"),
    [("column", 3.25, 2), ("page --columns 1", 6.75, 1), ("7.62cm", 3, 1), ("289.08pt", 4, 2)],
)
def test_a_pdf_is_as_wide_as_asked_and_holds_all_its_text(
    tmp_path, drawn, words, inches, n_columns
):
    write_sweep(tmp_path)
    cited = "task,method,score,source\nrace,B,9," + "A long source " * 6
    labels = "name,label\nrace\nmaze,mamujoco-HumanoidStandup-9|8 (env_args.time_limit=500)"
    figure = drawn(f"--width {words}", published=cited, labels=labels)
    points = re.search(rb"/MediaBox \[ 0 0 (\S+)", (tmp_path / "a.pdf").read_bytes())[1]
    assert float(points) == pytest.approx(72 * inches)
    assert figure.axes[0].get_gridspec().ncols == n_columns
    inked = figure.get_tightbbox()
    assert inked.x0 >= 0 and inked.x1 <= inches


def test_panels_that_would_be_too_narrow_are_refused(tmp_path, drawn, capsys):
    write_sweep(tmp_path)
    drawn("--width 1.5 --columns 2", status=1)
    assert "2 panels don't fit" in capsys.readouterr().err
