import csv
import io
import json
import subprocess
import sys

import pytest

from marl.cli import main
from tests.results.written import HOSTILE, write_run


@pytest.fixture
def ls(tmp_path, capsys):
    write_run(tmp_path, (0, 9, 2))
    write_run(tmp_path, (0, -1), lr=1e-3, status="FAILED", label="=1+1")
    write_run(tmp_path, (0, 4, float("nan")), name="vdn", task="Race-v1", label=HOSTILE)
    write_run(tmp_path, (), name="vdn", evaluate=True, checkpoint_path="models/token1")

    def run(*words):
        code = main(["ls", str(tmp_path), *words])
        output = capsys.readouterr()
        return output.out if code == 0 else output.err

    return run


def ids(output):
    return "".join(run["id"] for run in json.loads(output))


def test_the_table(ls):
    assert ls() == (
        """\
id  status     algorithm  task     seed  steps  latest  best     time  settings that differ
1   completed  qmix       maze        1    200       2     9  0:00:02  label= lr=0.0005
2   failed     qmix       maze        2    100      -1     0  0:00:01  label==1+1 lr=0.001
3   completed  vdn        Race-v1     3    200     nan     4  0:00:02
4   completed  vdn        maze        4      -       -     -  0:00:00  (evaluates 1)
"""
    )


@pytest.mark.parametrize(
    "conditions, expected",
    [
        (["algorithm=qmix"], "12"),
        (["algorithm=iql,VDN"], "34"),
        (["task=race*"], "3"),
        (["status!=failed,killed"], "134"),
        (["lr=1e-3"], "2"),
        (["best>=4", "seed<3"], "1"),
        (["label==1+1"], "2"),
        (["evaluate=true"], "4"),
        (["started>2024-04-30"], "1234"),
        (["seed=99"], ""),
    ],
)
def test_filters(ls, conditions, expected):
    assert ids(ls("--json", *(f"--where={one}" for one in conditions))) == expected


def test_runs_without_a_value_sort_last(ls):
    assert ids(ls("--json", "--sort", "latest")) == "2134"
    assert ids(ls("--json", "--sort", "best", "-r")) == "1324"


@pytest.mark.parametrize(
    "words, message",
    [
        (["-w", "algoritm=qmix"], "Did you mean 'algorithm'?"),
        (["-w", "qmix"], "'qmix' is not a condition"),
        (["-w", "best>high"], "'high' is not a number"),
        (["--sort", "bset"], "Did you mean 'best'?"),
        (["--metric", "los"], "Did you mean 'loss'?"),
    ],
)
def test_mistakes_are_named(ls, words, message):
    assert message in ls(*words)


def test_json_is_strict_and_csv_holds_no_formula(ls):
    runs = json.loads(ls("--json"), parse_constant=pytest.fail)
    assert (runs[2]["latest"], runs[2]["label"]) == (None, HOSTILE)
    rows = list(csv.DictReader(io.StringIO(ls("--csv"))))
    assert (rows[1]["label"], rows[1]["latest"], rows[2]["label"]) == ("'=1+1", "-1.0", HOSTILE)


@pytest.mark.parametrize("words", [["--help"], ["ls", "."], ["show", "1", "."]])
def test_nothing_heavy_is_imported(tmp_path, words):
    write_run(tmp_path)
    script = (
        "import sys; from marl.cli import main; assert main(sys.argv[1:]) == 0;"
        "assert not {'torch', 'scipy', 'matplotlib', 'plotly', 'numba'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script, *words], cwd=tmp_path, check=True)
