"""A run ends truthfully and saves what it has, and Sacred's flags do what its manual says."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from marl.checkpoints.checkpoint import find_checkpoint
from marl.cli import main
from tests.running import QUIET, ROOT, command
from tests.tasks import Chaos

SMALL = f"with config=vdn env=two_step {QUIET} t_max=40"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX pipes and signals")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT)


def read(name, run="results/sacred/1"):
    return json.loads(Path(run, name).read_text())


def saved_step():
    (models,) = Path("results/models").iterdir()
    return find_checkpoint(models).t_env


@posix
@pytest.mark.parametrize("ctrl_c", [False, True], ids=["head", "tee"])
def test_a_run_whose_reader_leaves_is_interrupted_and_saved(ctrl_c):
    words = f"{SMALL} t_max=1e9 log_interval=200 test_interval=1e9"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command(words), text=True, **pipes) as child:
        next(line for line in child.stdout if "buffer_fill" in line)
        child.stdout.close()
        if ctrl_c:
            child.send_signal(signal.SIGINT)
        try:
            assert child.wait(600) == 130
        finally:
            child.kill()
    assert read("run.json")["status"] == "INTERRUPTED" and saved_step() >= 200


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_log_on_a_full_disk_does_not_end_a_run(monkeypatch):
    with Path("/dev/full").open("wb", buffering=0) as full:
        monkeypatch.setattr(sys.stdout, "write", lambda text: full.write(text.encode()))
        assert main(SMALL.split()) == 0
    assert saved_step() >= 40


class Quitter(Chaos):
    def step(self, actions):
        if self.life == 150:
            sys.exit(0)
        return super().step(actions)


def test_an_environment_that_exits_is_a_failure_that_says_so(capsys):
    words = f"with config=vdn env={__name__}:Quitter {QUIET} batch_size_run=1 scene_defaults=False"
    assert main([*words.split(), "test_nepisode=1"]) == 1
    assert "cut short by sys.exit(0), in step" in capsys.readouterr().err
    assert read("run.json")["status"] == "FAILED" and saved_step() > 100


def test_dash_f_adds_a_folder_and_never_records_a_run_twice():
    assert main([*SMALL.split(), "-F", "results/sacred"]) == 0
    assert [path.name for path in Path("results/sacred").glob("[0-9]*")] == ["1"]
    assert main([*SMALL.split(), "-F", "elsewhere"]) == 0
    assert read("info.json", "elsewhere/2") == read("info.json", "results/sacred/2")


def test_a_queued_run_is_recorded_and_starts_from_its_record():
    assert main([*SMALL.split(), "-q"]) == 0
    assert read("run.json")["status"] == "QUEUED" and not any(Path("results/models").iterdir())
    assert main(["with", "results/sacred/1/config.json"]) == 0
    assert main([*SMALL.split()]) == 0
    assert read("config.json", "results/sacred/2") == read("config.json", "results/sacred/3")


def test_save_config_takes_a_file_name():
    assert main(["save_config", *SMALL.split(), "config_filename=x.json"]) == 0
    assert read("x.json", ".")["mixer"] == "vdn" and "config_filename" not in read("x.json", ".")


@pytest.mark.parametrize("flag", ["-l nonsense", "-C all", "-b 0", "-P first"])
def test_a_flags_bad_value_is_named(flag, capsys):
    assert main([*SMALL.split(), *flag.split()]) == 1
    assert f"not '{flag.split()[1]}'" in capsys.readouterr().err


def test_the_usage_names_the_program_as_it_was_typed(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["main.py"])
    assert main(["--help"]) == 0
    assert "  main.py [(with" in capsys.readouterr().out
