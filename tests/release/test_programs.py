"""The examples of version 0.1.0, the code in its manual, and subclasses written for it."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import marl
import marl.results
from marl.checkpoints.checkpoint import find_checkpoint
from marl.cli import main
from marl.controllers.base import Occasion
from marl.deploy.players import local_player
from tests.deploy.support import serving
from tests.deploy.test_server import call
from tests.running import Run, parts_of

EXAMPLES, PLUGINS = "tests.release.examples", "tests.release.plugins"
SHORT = "t_max=300 batch_size=8 test_nepisode=2 log_interval=100 hidden_dim=8 lr=0.01"
TWO_STEP = f"env=two_step {SHORT}"


def weights(words, folder):
    saved = find_checkpoint(Run(words, folder).models).read("learner")["mac"]
    return torch.cat([weight.flatten() for weight in saved.values()])


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A working directory with the old ``examples`` folder, and none of today's imported."""
    shutil.copytree(Path(__file__).with_name("examples"), tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "examples/__init__.py").touch()

    def forget():
        return {n: sys.modules.pop(n) for n in [*sys.modules] if n.split(".")[0] == "examples"}

    todays = forget()
    yield tmp_path
    forget()
    sys.modules.update(todays)


@pytest.mark.parametrize(
    "words",
    [
        f"config=qmix env={EXAMPLES}.own_env:Rendezvous env_args.length=4",
        f"config=vdn env=two_step mixer={EXAMPLES}.own_mixer:SharesMixer",
        f"config=ia2c env=two_step learner={EXAMPLES}.own_learner:Reinforce",
        f"config=vdn env=two_step agent={EXAMPLES}.my_agent:Shallow width=32",
    ],
    ids=["env", "mixer", "learner", "agent"],
)
def test_an_example_trains(words, tmp_path):
    untrained, trained = (weights(f"{words} {SHORT} lr={lr}", tmp_path) for lr in (0, 0.01))
    assert (trained - untrained).abs().max() > 0.01


def test_an_override_of_action_loss_decides_what_is_learned(tmp_path):
    plain, same, changed = (
        weights(f"config=qmix {TWO_STEP} learner={learner}", tmp_path)
        for learner in ("q_learner", f"{PLUGINS}:Unchanged", f"{PLUGINS}:Conservative")
    )
    assert (same - plain).abs().max() < 0.01 < 0.05 < (changed - plain).abs().max()


def test_a_second_optimiser_trains_and_resumes(tmp_path):
    words = f"config=vdn {TWO_STEP} learner={PLUGINS}:Predicting"
    whole, first = Run(f"{words} t_max=600", tmp_path), Run(words, tmp_path)
    rest = Run(f"checkpoint_path={first.models} t_max=600", tmp_path)
    assert rest.latest["reward_loss"] == whole.latest["reward_loss"]
    assert rest.latest["reward_loss"] < whole.curves["reward_loss"][0][1]


def test_a_worker_process_finds_an_environment_by_its_old_path(tmp_path):
    words = f"config=vdn {SHORT} env=marl.envs.games:TwoStep runner=parallel n_workers=1"
    assert Run(words, tmp_path).latest["updates"] > 0


def test_the_manuals_algorithm_file_trains_and_its_results_load(clone):
    assert main(["with", "config=examples/shares.yaml", *TWO_STEP.split()]) == 0
    runs = marl.results.load("results")
    done = runs[runs.status == "completed"].groupby(["task", "algorithm"]).latest.describe()
    assert list(done.index) == [("two_step", "shares")]
    curves = marl.results.load_curves("results", "uneven_loss")
    columns = ["id", "task", "method", "algorithm", "seed", "metric", "step", "value", "seconds"]
    assert {*columns} <= {*curves.columns} and len(curves) > 0

    (models,) = clone.glob("results/models/*")
    policy = marl.load_policy(models, load_step="best")
    policy.reset()
    assert policy.act(np.zeros((2, 3)), [[0, 1], [1, 0]]).discrete.tolist() == [[1], [0]]


def test_the_example_sweep_is_planned(clone, capsys):
    assert main(["sweep", "examples/sweep.yaml", "--dry-run"]) == 0
    assert capsys.readouterr().out.count(" seed=") == 18


def test_the_manuals_bot_is_served():
    request = {"obs": [[0.1, 0.5], [0.3, 0.0]], "avail_actions": [[0, 1, 0], [1, 1, 1]]}
    with serving(local_player(f"{EXAMPLES}.my_bot:choose")) as url:
        status, reply = call(url, request | {"memory": None})
    assert (status, reply["discrete"]) == (200, [[1], [0]])


def test_the_manuals_batch_and_buffer_work_alone():
    scheme = {"actions": {"vshape": 1, "group": "agents", "dtype": torch.long}}
    preprocess = {"actions": ("actions_onehot", [marl.OneHot(out_dim=5)])}
    batch = marl.EpisodeBatch(scheme, {"agents": 3}, 8, 51, preprocess=preprocess)
    buffer = marl.ReplayBuffer(scheme, {"agents": 3}, 5000, preprocess=preprocess)
    for t in range(2):
        batch.update({"actions": torch.full((8, 3, 1), 4)}, ts=t)
    buffer.insert_episode_batch(batch)
    assert buffer.sample(2)["actions_onehot"][0, 0, 0].tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("preset", ["qmix", "mappo", "maddpg", "rode"])
def test_a_controller_takes_the_keyword_occasion(preset):
    with parts_of(f"config={preset} env=two_step") as parts, torch.no_grad():
        mac, occasion = parts.learner.mac, Occasion("test", 0, np.random.default_rng(0))
        view = {name: np.ones((1, *a), b) for name, (a, b) in mac.spec.view_layout().items()}
        named, _ = mac.act(view, mac.initial_state(1), occasion=occasion)
        placed, _ = mac.act(view, mac.initial_state(1), occasion)
    np.testing.assert_array_equal(named.actions.discrete, placed.actions.discrete)
