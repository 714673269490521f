"""Whole sweeps, with real processes."""

import os
import shlex
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from marl.cli import main
from marl.results.runs import find_runs
from marl.results.trials import join_resumed
from marl.sweeps.process import EXIT_TAKEN, Launch
from marl.sweeps.progress import status_of
from marl.sweeps.trial import Trial, TrialFolder
from tests.running import ROOT, Run, command
from tests.sweeps.gate import TINY, held_at_gate
from tests.waiting import PATIENCE_SECONDS, eventually, gone

posix = pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")


@pytest.fixture
def sweep(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)

    def run(words):
        status = main(["sweep", *shlex.split(words)])
        return status, "".join(capsys.readouterr())

    return run


def folder_of(name):
    (path,) = Path.cwd().glob(f"*/trials/{name}_*")
    return TrialFolder(path)


def statuses(name):
    return [run.record["status"] for run in find_runs([folder_of(name).path])]


def test_killed_halfway_and_started_again(sweep, tmp_path):
    Path("s.yaml").write_text("""
    with: {local_results_path: 내 결과}
    cases:
      - {config: iql}
      - {config: vdn, env_args.at_gate: wait}
    """, encoding="utf-8")  # fmt: skip
    words = f"s.yaml --cores 1 with {TINY}"
    with held_at_gate(command(f"sweep {words}"), tmp_path):  # SIGKILL for both
        assert status_of(Trial(1, "", {}, folder_of("vdn"))).startswith("Training 80/240")
        assert "running" in sweep(f"{words} --dry-run --index 1")[1]
    eventually(lambda: not folder_of("vdn").is_running())
    assert "interrupted" in sweep(f"{words} --dry-run --index 1")[1]

    Path("open").touch()
    status, said = sweep(words)
    assert status == 0 and "at step 80" in said and "Finished: 2 of 2" in said
    assert statuses("iql") == ["COMPLETED"] and statuses("vdn") == ["RUNNING", "COMPLETED"]
    assert len(list(folder_of("vdn").path.rglob("experience.npz"))) == 1
    (joined,) = join_resumed(find_runs([folder_of("vdn").path]))
    assert [point.step for point in joined.curves()["episode"]] == [80, 160, 240]
    unbroken = Run(f"config=vdn {TINY}", tmp_path / "unbroken").models / "240"
    with (
        np.load(folder_of("vdn").checkpoints()[-1] / "learner.npz") as resumed,
        np.load(unbroken / "learner.npz") as expected,
    ):
        np.testing.assert_equal(dict(resumed), dict(expected))

    status, said = sweep(words)
    assert status == 0 and "2 finished before" in said and len(find_runs(["."])) == 3


def test_it_carries_on_past_a_failure(sweep):
    status, said = sweep(f"--cores 1 with config=iql {TINY} --grid env_args.at_gate=fail,pass")
    failed, finished = sorted(find_runs(["."]), key=lambda run: run.started)
    assert (status, failed.status, finished.status) == (1, "failed", "completed")
    log = failed.path.parents[1].relative_to(Path.cwd()) / "log.txt"
    assert said.endswith(
        "Failed trial 0 (env_args.at_gate=fail seed=1): RuntimeError: the gate fell over\n"
        f"  Its log: {log}\n"
    )
    assert "Traceback" in log.read_text(encoding="utf-8")


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 130), ("SIGKILL", -9)])
def test_a_trial_saves_and_ends_with_its_sweep(sweep, tmp_path, name, status):
    words = f"sweep --grid config=iql,vdn --index 1 with {TINY} env_args.at_gate=wait"
    with held_at_gate(command(words), tmp_path) as (job, trial):
        twin = Launch(folder_of("vdn"), 1, tmp_path).start()
        assert twin.wait(PATIENCE_SECONDS) == EXIT_TAKEN
        job.send_signal(signal.Signals[name])
        assert job.wait(PATIENCE_SECONDS) == status
        assert gone(trial) or name == "SIGKILL"
        eventually(lambda: gone(trial))
    assert [run.status for run in find_runs(["."])] == ["interrupted"]
    assert folder_of("vdn").checkpoints()[-1].name == "152"  # the 19 steps before the gate


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Give one YAML file"),
        ("missing.yaml", "Can't read missing.yaml"),
        ("config=qmix", "after the word 'with'"),
        ("--cores 2 --ray-address auto", "--cores is for this machine"),
        ("--grid lr", "takes KEY=VALUES"),
        ("--grid lr=1 --grid lr=2", "once for each key"),
        ("--grid lr=[1", "Can't use 'grid.lr', set on the command line"),
        ("with env=matrix --grid config=qmix,qmx", "Did you mean 'qmix'?"),
        ("with env=matrix config=qmix --seeds 2 --index 2", "from 0 to 1"),
        ("with env=matrix config=qmix --random lr=uniform(-2,-1) --samples 2", "Can't use 'lr'"),
    ],
)
def test_mistakes_start_nothing(sweep, tmp_path, words, message):
    status, said = sweep(words)
    assert status == 1 and message in said
    assert not any(tmp_path.iterdir())


def test_it_names_the_finished_trials_whose_code_has_changed(sweep, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    plugin = Path("swept_mixer.py")
    plugin.write_text("import marl\n\nclass Mine(marl.VDNMixer): ...\n", encoding="utf-8")
    words = f"--cores 1 with config=vdn {TINY} mixer=swept_mixer:Mine"
    assert sweep(words)[0] == 0
    assert "has changed" not in sweep(words)[1]

    plugin.write_text(f"{plugin.read_text('utf-8')}SCALE = 2\n", encoding="utf-8")
    status, said = sweep(words)
    assert status == 0 and "1 finished before" in said
    assert f"The code of mixer has changed since results{os.sep}trials{os.sep}vdn_" in said
    assert "has changed" not in sweep(f"{words} label=second --dry-run")[1]
