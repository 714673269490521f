"""On real runs: trained, trained on, and evaluated."""

import json
import shlex
import shutil
import subprocess

import pytest

import marl.results
from marl.cli import main
from tests.results.written import EPYMARL_RUN, write_run

TINY = ["config=vdn", "env=two_step", "batch_size=4", "test_interval=32", "use_tensorboard=False"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root = tmp_path_factory.mktemp("my results")
    place = f"local_results_path={root}"
    assert main(["with", *TINY, "seed=3", "t_max=64", place]) == 0
    (models,) = (root / "models").iterdir()
    assert main(["with", f"checkpoint_path={models}", "t_max=128", place]) == 0
    assert main(["with", f"checkpoint_path={models}", "evaluate=True", place]) == 0
    return root


def show(capsys, *words):
    capsys.readouterr()
    code = main(["show", *map(str, words)])
    output = capsys.readouterr()
    return output.out if code == 0 else output.err


def test_a_resumed_run_has_the_curve_of_an_unbroken_one(results, tmp_path):
    assert main(["with", *TINY, "seed=3", "t_max=128", f"local_results_path={tmp_path}"]) == 0
    joined, unbroken = map(marl.results.load_curves, (results, tmp_path))
    assert set(joined.id) == {"1+2"} and joined.step.tolist() == [0, 32, 64, 96, 128]
    assert joined[["step", "value"]].equals(unbroken[["step", "value"]])
    assert joined.seconds.is_monotonic_increasing
    runs = marl.results.load(results)
    assert (runs.resumes[1], runs.evaluates[2], runs.task[0]) == ("1", "1", "two_step")


def test_it_lists_checkpoints_wherever_the_folder_is_moved(results, tmp_path, capsys):
    moved = shutil.copytree(results, tmp_path / "moved")
    token = json.loads((moved / "sacred/1/info.json").read_text())["token"]
    manifest = moved / "models" / token / "0/checkpoint.json"
    manifest.write_text("{")
    lines = [line.split() for line in show(capsys, 1, moved).splitlines()]
    start = lines.index(["Checkpoints"])
    assert lines[start + 1] == [str(manifest.parents[1])]
    assert lines[start + 3] == ["0", "-", "unreadable"]
    assert any(line[:1] == ["64"] and line[-1] == "buffer" for line in lines)


@pytest.mark.parametrize("way", ["with today's presets:", "with every setting as it was:"])
def test_its_command_repeats_the_run(results, tmp_path, capsys, way):
    words = shlex.split(show(capsys, 1, results).partition(way)[2].splitlines()[1])
    assert main([*words[words.index("with") :], f"local_results_path={tmp_path}"]) == 0
    first, again = (marl.results.load(root).iloc[0] for root in (results, tmp_path))
    incidental = ["started", "seconds", "path", "local_results_path"]
    assert first.drop(incidental).fillna(0).to_dict() == again.drop(incidental).fillna(0).to_dict()


def test_a_run_is_found_by_id_end_token_or_folder(tmp_path, capsys):
    write_run(tmp_path / "a")
    write_run(tmp_path / "b")
    folder = write_run(tmp_path / "b", label="wanted")
    for name in "b/2", "2", "token2", folder:
        assert "wanted" in show(capsys, name, tmp_path)
    assert "could be any of 2 runs, such as a/1, b/1" in show(capsys, 1, tmp_path)
    assert "There is no run '7'" in show(capsys, 7, tmp_path)


def test_an_epymarl_run_gets_epymarls_command(capsys):
    command = "python src/main.py --config=qmix --env-config=gymma with env_args.key=lbforaging:"
    assert command in show(capsys, EPYMARL_RUN)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_a_shell_reads_the_printed_command_as_it_was_typed(tmp_path, capsys):
    typed = ["label=two\nlines", "name=it's \\n \x1b[0m1\u3000名 $HOME\n", "seed=1"]
    folder = write_run(tmp_path)
    record = json.loads((folder / "run.json").read_text())
    record["meta"]["options"] = {"UPDATE": typed}
    (folder / "run.json").write_text(json.dumps(record))
    assert main(["show", str(folder)]) == 0
    line = capsys.readouterr().out.partition("today's presets:\n")[2].splitlines()[0]
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"]).decode().split("\0")
    assert words[-4:-1] == typed
