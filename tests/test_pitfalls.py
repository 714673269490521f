"""Whole runs of what often goes wrong for users of libraries like this one."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from marl.checkpoints.checkpoint import find_checkpoint
from marl.cli import main
from marl.results.runs import find_runs
from tests.experiment.test_resume import learned
from tests.running import CUE, QUIET, ROOT, Run, collect, parts_of

TINY = "hidden_dim=8 critic_hidden_dim=8 batch_size=4 batch_size_run=2 test_nepisode=2"


def train(words, folder):
    assert main(f"with {words} local_results_path={folder}".split()) == 0
    return find_runs([folder])[-1]


def test_a_run_records_how_rewards_are_joined_and_counts_true_steps(tmp_path):
    words = f"{QUIET} config=vdn {CUE} env_args.individual=True {TINY} t_max=20 lr=0"
    summed, averaged = (train(f"{words} {x}", tmp_path) for x in ("", "reward_scalarisation=mean"))
    assert [run.settings["reward_scalarisation"] for run in (summed, averaged)] == ["sum", "mean"]
    total, mean = (run.curves()["return_mean"][-1] for run in (summed, averaged))
    assert total.value == 2 * mean.value > 0
    assert (total.step, summed.curves()["agent_steps"][-1].value) == (20, 40)


def test_a_seed_in_a_file_gives_the_run_of_a_seed_on_the_command_line(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: qmix\nseed: 3\n", encoding="utf-8")
    words = f"env=two_step {TINY} t_max=40 use_cuda=False use_tensorboard=False"
    filed, typed = (
        learned(tmp_path / "models" / train(f"{words} config={config}", tmp_path).token)
        for config in (tmp_path / "mine.yaml", "qmix seed=3")
    )
    assert filed == typed


TOGETHER = """
import multiprocessing, sys
import marl.cli.train, marl.experiment.run
forks = multiprocessing.get_context("fork")
barrier = forks.Barrier(8)
def run():
    barrier.wait()
    sys.exit(marl.cli.main(sys.argv[1:]))
children = [forks.Process(target=run) for _ in range(8)]
for child in children: child.start()
for child in children: child.join()
sys.exit(any(child.exitcode for child in children))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_eight_runs_that_start_together_get_eight_ids_and_model_folders(tmp_path):
    words = f"with {QUIET} config=vdn {CUE} use_rnn=False t_max=0 local_results_path={tmp_path}"
    subprocess.run([sys.executable, "-c", TOGETHER, *words.split()], cwd=ROOT, check=True)
    runs = find_runs([tmp_path])
    assert [(run.id, run.status) for run in runs] == [(str(i), "completed") for i in range(1, 9)]
    assert len({find_checkpoint(tmp_path / "models" / run.token).path for run in runs}) == 8


SPACES = {
    "box": [Box(-2, 3, (2,)), Box(0, 1, (1,))],
    "multi": [MultiDiscrete([2, 4]), Discrete(3, start=1)],
    "mixed": [Tuple([Discrete(3), Box(4, 5, (2,))]), Dict(turn=Box(-9, 0, (1,)))],
}


class Unequal(gymnasium.Env):
    """Two kinds of agent, each with a vector and a depth image. It checks every action."""

    def __init__(self, actions):
        self.action_space = Tuple(SPACES[actions])
        self.observation_space = Tuple(
            Dict(speed=Box(0, 1, (size,)), depth=Box(0, 50, (16, 16 + size))) for size in (2, 5)
        )

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(tuple(action)), action
        self.t += 1
        return self.observation_space.sample(), [np.sin(self.t), 0.0], self.t == 3, False, {}


@pytest.mark.parametrize(
    ("name", "actions"),
    [(name, actions) for name in ("mappo", "maddpg") for actions in SPACES] + [("qmix", "multi")],
)
def test_unequal_agents_train_on_both_senses_and_act_within_their_spaces(
    name, actions, tmp_path, monkeypatch
):
    registration = gymnasium.envs.registration.EnvSpec("Unequal-v0", Unequal)
    monkeypatch.setitem(gymnasium.registry, "Unequal-v0", registration)
    words = f"config={name} env=gym env_args.key=Unequal-v0 env_args.kwargs.actions={actions}"
    words += f" {TINY} prefill_steps=12"
    before, after = (
        find_checkpoint(Run(f"{words} t_max={t_max}", tmp_path).models) for t_max in (0, 48)
    )
    assert [sensor.kind for sensor in after.spec.sensors] == ["vector", "image"]
    old, new = before.read("learner")["mac"], after.read("learner")["mac"]
    assert any(weight.ndim == 4 for weight in old.values())  # a convolution
    assert all((old[key] != new[key]).any() for key in old if key.endswith("weight"))
    assert (old["agent.fc1.weight"] != new["agent.fc1.weight"])[:, :5].any(0).all()


@pytest.mark.parametrize("name", ["qmix", "mappo"])
def test_training_goes_on_as_agents_leave_and_join(name, tmp_path):
    relay = "env=pettingzoo env_args.key=tests.envs.adapters.test_pettingzoo:Relay"
    assert Run(f"config={name} {relay} {TINY} t_max=48", tmp_path).latest["updates"] > 1


def test_twelve_training_areas_give_twelve_streams_of_episodes():
    with parts_of("config=qmix env=unity env_args.num_areas=12") as parts:
        episodes = collect(parts, 48)
    assert {episode.slot for episode in episodes} == set(range(12))
    assert len({episode.rows["obs"].tobytes() for episode in episodes}) == 48


def test_rode_trains_with_five_actions(tmp_path):
    words = f"config=rode env=spread {TINY} role_action_spaces_update_start=150 t_max=500"
    run = Run(words, tmp_path)
    assert find_checkpoint(run.models).spec.actions.branches == (5,)
    assert 0 < run.latest["role_loss"] < np.inf and 0 < run.latest["loss"] < np.inf
