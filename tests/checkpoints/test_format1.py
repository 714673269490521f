"""Every later version must open ``format1``: two runs, as version 0.1.0 wrote them.

Never make these files again. If a change breaks a test here, teach the loader the old layout.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from marl import load_policy
from marl.checkpoints.checkpoint import find_checkpoint
from marl.cli import main
from marl.results.runs import find_runs
from marl.results.trials import join_resumed
from tests.running import Run

STEPS = {"qmix": 2004, "mappo": 12_200}
# Untrained, they earned 1 and 0.
TRAINED = {"qmix": 7.9, "mappo": 18}
each_run = pytest.mark.parametrize("name", STEPS)


@pytest.fixture
def results(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "results")


def models(results, name):
    return min(results.glob(f"models/{name}_*"))


def test_the_runs_are_listed_shown_and_plotted(results, capsys):
    assert main(["ls", str(results), "--json"]) == 0
    keys = ("id", "status", "algorithm", "task", "steps", "latest")
    assert [[run[key] for key in keys] for run in json.loads(capsys.readouterr().out)] == [
        ["1", "completed", "qmix", "two_step", 2004, 8],
        ["2", "completed", "mappo", "skirmish-3m", 12_200, pytest.approx(20)],
    ]
    assert main(["show", "1", str(results)]) == 0
    assert str(models(results, "qmix")) in capsys.readouterr().out
    assert main(["plot", str(results), "-o", str(results / "curves.svg")]) == 0
    assert "skirmish-3m" in (results / "curves.svg").read_text(encoding="utf-8")


@each_run
def test_the_team_scores_what_it_did(results, name):
    run = Run(f"checkpoint_path={models(results, name)} evaluate=True", results)
    assert run.latest["test_return_mean"] > TRAINED[name]


def test_the_policy_loads_alone(results):
    policy = load_policy(models(results, "qmix"))
    assert policy.act(np.float32([[1, 0, 0], [1, 0, 0]])).discrete[0] == 1  # towards the 8


@each_run
def test_the_run_resumes_and_its_curves_join(results, name, capsys):
    earlier, t_max = models(results, name), STEPS[name] + 600
    words = [f"checkpoint_path={earlier}", f"t_max={t_max}", f"local_results_path={results}"]
    before = set(results.glob("models/*"))
    assert main(["with", *words]) == 0
    assert "starts empty" not in capsys.readouterr().out

    (trial,) = [trial for trial in join_resumed(find_runs([results])) if len(trial.parts) == 2]
    curves = trial.curves()
    assert curves["test_return_mean"][0].step == 0
    assert curves["test_return_mean"][-1].value > TRAINED[name]
    (later,) = set(results.glob("models/*")) - before
    old, new = (find_checkpoint(folder) for folder in (earlier, later))
    clocks = [checkpoint.read("loop")["clock"] for checkpoint in (old, new)]
    gained = {key: clocks[1][key] - clocks[0][key] for key in ("episodes", "updates")}
    # QMIX updates at its full rate at once only if it has the buffer.
    assert gained["updates"] == (gained["episodes"] / 2 if name == "qmix" else 3)
    steps = [c.read("learner")["optimiser"]["state"][0]["step"] for c in (old, new)]
    assert steps[1] > steps[0] > 50  # the optimiser went on, and did not start again
