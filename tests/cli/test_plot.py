import sys
from xml.etree import ElementTree

import pytest
from PIL import Image

from marl.cli import main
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


@pytest.mark.parametrize("flag", ["--smooth=2", "--size=99x3", "--dpi=1e5", "--until=x", "-oa.jpg"])
def test_a_flag_out_of_bounds_is_refused(tmp_path, capsys, flag):
    with pytest.raises(SystemExit):
        main(["plot", str(tmp_path), flag])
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
