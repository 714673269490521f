"""``seeds=[...]``, on the command line and in ``marl.train``, with real processes."""

import multiprocessing
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from scipy import stats

import marl
from marl.cli import main
from marl.config.keywords import from_keywords
from marl.config.sources import from_assignments
from marl.results.runs import find_runs
from marl.results.statistics import t_half_width
from marl.sweeps import calls
from marl.sweeps.seeds import plan_seeds
from tests.running import ROOT, Run, command
from tests.sweeps.gate import TINY, Gate
from tests.waiting import PATIENCE_SECONDS, eventually, gone


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


def weights(step):
    with np.load(step / "learner.npz") as archive:
        return {name: array.tobytes() for name, array in archive.items()}


def seeds_of(words):
    trials = plan_seeds(from_assignments(shlex.split(f"config=vdn env=two_step {words}"))).trials
    return [trial.values["seed"] for trial in trials]


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
def test_ctrl_c_leaves_no_process_and_the_same_command_resumes(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    settings = f"config=vdn {TINY} env_args.at_gate=wait backend=torch"
    words = f"-c 'two words' with {settings} seeds=[7,3,5]"
    job = psutil.Popen(command(words), stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        eventually(lambda: any(tmp_path.glob("waiting-*")) or job.poll() is not None)
        family = job.children(recursive=True)
        os.killpg(job.pid, signal.SIGINT)  # as a terminal does
        assert job.wait(PATIENCE_SECONDS) == 130
        assert all(gone(mark.name.removeprefix("waiting-")) for mark in tmp_path.glob("waiting-*"))
        eventually(lambda: all(map(gone, family)))
    finally:
        Path("open").touch()
    assert {run.status for run in find_runs(["."])} == {"interrupted"}

    assert main(shlex.split(words)) == 0
    said, returns = capsys.readouterr().out, []
    assert re.search(r"Resuming trial \d \(seed=\d\) at step 152", said)
    finished = {r.settings["seed"]: r for r in find_runs(["."]) if r.status == "completed"}
    assert {run.meta["comment"] for run in finished.values()} == {"two words"}
    for seed in (7, 3, 5):
        alone = Run(f"{settings} seed={seed}", tmp_path / "alone")
        returns.append(alone.latest["test_return_mean"])
        models = re.search(rf"^ +{seed} +{returns[-1]:.4g}  (\S+)$", said, re.MULTILINE)[1]
        ours, theirs = (weights(Path(folder, "240")) for folder in (models, alone.models))
        # One that Ctrl-C cut off inside a round has lost its open episodes.
        assert (ours == theirs) or finished[seed].settings["checkpoint_path"]
    low, high = stats.t.interval(0.95, 2, np.mean(returns), stats.sem(returns))
    assert re.search(rf"test_return_mean +{np.mean(returns):.4g}  {low:.4g} to {high:.4g}", said)

    assert main(shlex.split(words)) == 0
    assert "3 finished before" in capsys.readouterr().out


def test_from_python_a_failure_spares_the_others_and_is_resumed(monkeypatch, capsys):
    monkeypatch.setattr(calls, "given_cores", lambda: 1)

    class Mean(marl.Mixer):
        def __init__(self, settings, spec):
            super().__init__()

        def forward(self, utilities, context):
            return utilities.mean(-1, keepdim=True)

    def on_step(run):
        Path(f"draw-{np.random.random()}").touch()  # noqa: NPY002
        if run.config["seed"] == 2 and run.t_env == 160 and not Path("mended").exists():
            raise RuntimeError("a fault in seed 2")

    keys = dict(word.split("=") for word in TINY.split() if "=False" not in word)
    keys = {key: float(text) for key, text in keys.items() if key != "env"}
    keys |= {"config": "vdn", "env": Gate, "mixer": Mean, "use_cuda": False}
    before = {child for child in psutil.Process().children() if not gone(child)}
    with pytest.raises(marl.MarlError, match=r"Failed trial 0 \(seed=2\).*a fault in seed 2"):
        marl.train(**keys, seeds=np.array([2, 1]), callbacks=[on_step])
    assert len(list(Path().glob("draw-*"))) == (160 + 240) // 8  # no two forks drew alike
    left = {*psutil.Process().children()} - before
    assert all("resource_tracker" in child.cmdline()[-1] for child in left)  # Python's own

    Path("mended").touch()
    runs = marl.train(**keys, seeds=(2, 1), callbacks=[on_step])
    assert "Resuming trial 0 (seed=2) at step 160" in capsys.readouterr().out
    assert [run.id for run in runs] == [2, 1]
    for seed, run in zip((2, 1), runs, strict=True):
        alone = marl.train(**keys, seed=seed)
        assert weights(run.models / "240") == weights(alone.models / "240")
        assert (run.curves, run.metrics, run.clock) == (alone.curves, alone.metrics, alone.clock)
        assert run.config["seed"] == seed and not run.stopped
    cues = np.eye(4)[:2]
    np.testing.assert_equal(run.policy.act(cues).discrete, alone.policy.act(cues).discrete)
    assert marl.evaluate(run) == marl.evaluate(alone)
    with pytest.raises(AttributeError, match="stayed in the seed's own process"):
        _ = run.learner


def test_functions_of_one_name_are_told_apart_by_their_code():
    def folder(delay):
        import gymnasium

        keys = {"config": "vdn", "env": lambda: gymnasium.make("CartPole-v1", delay), "seeds": [1]}
        return plan_seeds(from_keywords(keys)).trials[0].folder

    assert folder(10) == folder(10) != folder(20)


def test_ways_to_write_them():
    assert seeds_of("seeds=[3,1]") == seeds_of("seeds=3,1") == seeds_of("'seeds=[3, 1]'") == [3, 1]
    assert seeds_of("seeds=[0]") == [0]
    Path("record.yaml").write_text("seed: 9", encoding="utf-8")
    Path("list.yaml").write_text("seeds: [4, 5]", encoding="utf-8")
    assert seeds_of("record.yaml seeds=4,5") == seeds_of("list.yaml") == [4, 5]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("with {} seeds=[1,2] seed=1", "'seed' is set on the command line, and 'seeds'"),
        ("with {} seeds=[1,2,1]", "1 is in it more than once"),
        ("with {} seeds=[]", "it has no values"),
        ("with {} seeds=5", "lists the seeds themselves"),
        ("with {} seeds=[1,-2]", "from 0 to 4,294,967,295, not -2"),
        ("with {} seeds=[1,2.5]", "Can't use 'seeds', set on the command line"),
        ("with {} seeds=[1,", "Can't use 'seeds', set on the command line"),
        ("with {} seeds=[1,2] lr=fast", "Can't use 'lr'"),
        ("with {} seeds=[1,2] checkpoint_path=.", "can't go with checkpoint_path"),
        ("-u with {} seeds=[1,2]", "--unobserved can't go with seeds"),
        ("print_config with {} seeds=[1,2]", "print_config is for one run"),
        ("sweep with {} seeds=[1,2]", "a sweep has --seeds"),
    ],
)
def test_mistakes_start_nothing(words, message, tmp_path, capsys):
    before = {*multiprocessing.active_children()}
    assert main(words.format("config=vdn env=two_step").split()) == 1
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
    eventually(lambda: not {*multiprocessing.active_children()} - before)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seeds": []}, "lists the seeds themselves"),
        ({"seeds": 3}, "lists the seeds themselves"),
        ({"seeds": [1], "seed": 1}, "'seed' is set in the call, and 'seeds' in the call"),
        ({"seeds": [1], "callbacks": [lambda run, rest=(x for x in ()): None]}, "sent to other"),
    ],
)
def test_mistakes_in_a_call_start_nothing(keys, message, tmp_path):
    with pytest.raises(marl.MarlError, match=message):
        marl.train(config="vdn", env="two_step", **keys)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("n", [2, 3, 8, 100, 10_000])
def test_the_interval_is_scipys(n):
    values = np.random.default_rng(n).normal(size=n)
    assert t_half_width(values) == pytest.approx(stats.t.ppf(0.975, n - 1) * stats.sem(values))
