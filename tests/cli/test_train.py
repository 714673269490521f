"""The command line, as a process of its own."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from marl.cli import main
from tests.running import ROOT, command, run_main

UNITY = "with config=qmix env=unity seed=1 test_nepisode=8"
posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The results and the first line of a run, and of the evaluation that it advises."""
    folder = tmp_path_factory.mktemp("trained")
    result = run_main(f"{UNITY} t_max=1500 test_interval=1000", folder)
    assert result.returncode == 0 and not result.stderr, result.stderr
    lines = result.stdout.splitlines()
    assert subprocess.run(shlex.split(lines[-1]), cwd=folder, capture_output=True).returncode == 0
    return folder / "results", lines[0]


def test_train_then_evaluate_then_read_the_results(trained):
    results, first_line = trained
    assert "stand-in for Unity" in first_line and "env_args.path" in first_line
    info, evaluation = (json.loads((results / f"sacred/{i}/info.json").read_text()) for i in (1, 2))
    steps = info["test_battle_won_mean_T"]
    assert len(steps) == 3 and evaluation["test_return_mean_T"] == steps[-1:]
    curves = EventAccumulator(str(results / "tb_logs/unity-stand-in-3m" / info["token"]))
    assert [event.step for event in curves.Reload().Scalars("test_return_mean")] == steps
    assert (results / "models" / info["token"] / str(steps[-1])).is_dir()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="incense can't be installed there")
def test_incense_loads_the_run(trained):
    from incense.experiment_loader import FileSystemExperimentLoader

    results, first_line = trained
    run = FileSystemExperimentLoader(results / "sacred").find_by_id(1)
    assert (run.status, run.config.mixer) == ("COMPLETED", "qmix")
    assert list(run.metrics["test_battle_won_mean"].index) == list(run.info.test_battle_won_mean_T)
    assert first_line in run.captured_out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("with config=qmix env=unity gama=1", "Did you mean 'gamma'?"),
        ("with config=qmix env=unity checkpoint_path=nowhere", "does not exist"),
        ("with env=unity", "Choose an algorithm"),
        ("config=qmix env=unity", "follow the word 'with'"),
        ("print_confg", "Did you mean 'print_config'?"),
        ("with config=qmix env=two_step --nonsense", "See --help"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(
    words, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 1
    printed = capsys.readouterr()
    assert printed.err.startswith("Error: ") and message in printed.err and not printed.out
    assert not list(tmp_path.iterdir())


def test_sacreds_commands_and_flags(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = ["with", "config=vdn", "env=two_step", "lr=1e-2", "t_max=0"]
    assert main(["print_config", *words]) == 0
    assert "lr = 0.01" in capsys.readouterr().out and not list(tmp_path.iterdir())
    assert main([*words, "-u"]) == 0
    assert "CUDA is not available" in capsys.readouterr().out or shutil.which("nvidia-smi")
    assert not (tmp_path / "results/sacred").exists()
    assert main([*words, "-c", "a note", "-n", "named"]) == 0
    run = json.loads((tmp_path / "results/sacred/1/run.json").read_text())
    assert (run["meta"]["comment"], run["experiment"]["name"]) == ("a note", "named")


def test_help_does_not_import_torch():
    code = "import sys, marl.cli; marl.cli.main(['--help']); assert 'torch' not in sys.modules"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0 and "config=qmix env=unity" in result.stdout, result.stderr


class Training:
    """A run on the stand-in player, caught once it is well under way."""

    def __init__(self, folder, words=""):
        self.folder = folder
        self.process = subprocess.Popen(
            command(f"{UNITY} t_max=1e9 log_interval=500 {words}"),
            cwd=folder,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        for line in self.process.stdout:
            if "ep_length_mean" in line:
                break
        self.children = psutil.Process(self.process.pid).children(recursive=True)
        self.players = [c for c in self.children if "--mlagents-port" in c.cmdline()]
        assert len(self.players) == 2

    def end(self):
        """Wait for the exit, see that nothing outlives it, and return the rest of the output."""
        try:
            output = self.process.communicate(timeout=120)[0]
        finally:
            self.process.kill()
        assert not psutil.wait_procs(self.children, timeout=5)[1]
        self.status = json.loads((self.folder / "results/sacred/1/run.json").read_text())["status"]
        return output


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_says_how_to_resume(number, tmp_path):
    training = Training(tmp_path)
    training.process.send_signal(number)
    output = training.end()
    assert (training.process.returncode, training.status) == (130, "INTERRUPTED")
    step = re.search(r"of step ([\d,]+)\. Resume with:\n.*checkpoint_path=", output)
    assert int(step[1].replace(",", "")) >= 500 and "Traceback" not in output


@posix
def test_ctrl_c_ends_a_run_whose_player_hangs(tmp_path):
    training = Training(tmp_path, "env_args.timeout=1000")
    for player in training.players:
        player.suspend()
    time.sleep(1)
    training.process.send_signal(signal.SIGINT)
    assert "Resume with" in training.end() and training.status == "INTERRUPTED"


def test_a_killed_player_ends_the_run_with_a_message(tmp_path):
    training = Training(tmp_path)
    min(training.players, key=lambda player: player.pid).kill()
    output = training.end()
    assert (training.process.returncode, training.status) == (1, "FAILED")
    assert "Error: " in output and "Traceback" not in output


def test_an_exception_shows_its_traceback_and_closes_the_players(tmp_path):
    (tmp_path / "faulty.py").write_text(
        "from marl import QLearner\n"
        "class Faulty(QLearner):\n"
        "    def update(self, batch, clock):\n"
        "        assert clock.t_env < 3000, 'a bug of the user'\n"
        "        return super().update(batch, clock)\n"
    )
    training = Training(tmp_path, "learner=faulty:Faulty")
    output = training.end()
    assert (training.process.returncode, training.status) == (1, "FAILED")
    assert "faulty.py" in output and "a bug of the user" in output


@posix
def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_log(tmp_path):
    words = command("with config=vdn env=two_step t_max=2000")
    code = "import pty, sys; pty.spawn(sys.argv[1:])"
    shown = subprocess.run(
        [sys.executable, "-c", code, *words],
        cwd=tmp_path,
        env={"TERM": "xterm", "COLUMNS": "100", "LANG": "C.UTF-8", "PATH": ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    ).stdout
    assert re.search(r"━.*steps/s, \d:\d\d:\d\d left, test return", shown)
    log = (tmp_path / "results/sacred/1/cout.txt").read_text(encoding="utf-8")
    assert "Finished in" in log and "━" not in log


def test_a_wheel_built_from_the_sdist_holds_every_file_and_runs_elsewhere(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    litter = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for folder in ("src", "config"):
        shutil.copytree(ROOT / folder, source / folder, ignore=litter)
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected = {p.relative_to(source / "src") for p in source.glob("src/**/*") if p.is_file()}
    subprocess.run([sys.executable, "-m", "build", "-nx", source], check=True, capture_output=True)
    shutil.unpack_archive(next(source.glob("dist/*.whl")), site, "zip")
    assert not expected - {path.relative_to(site) for path in site.rglob("*")}

    code = "import marl.cli, marl.presets as p; print(p.__file__); marl.cli.main()"
    words = ["print_config", *UNITY.split()]
    result = subprocess.run(
        [sys.executable, "-c", code, *words], cwd=site, capture_output=True, text=True
    )
    assert str(site) in result.stdout and "td_lambda = 0.6" in result.stdout, result.stderr
