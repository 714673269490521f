"""A team over entities, on a map of another size."""

import numpy as np
import pytest
import torch

from marl.checkpoints.checkpoint import find_checkpoint
from marl.checkpoints.inputs import InputError
from marl.checkpoints.policy import load_policy
from marl.core.errors import CheckpointError
from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import Actions, EnvContext
from marl.tasks.skirmish import Skirmish, SkirmishSettings
from tests.deploy.support import untrained
from tests.running import Run

TEAM = "env=skirmish env_args.entities=True agent=entity obs_agent_id=False hidden_dim=16"
BRIEF = "t_max=0 test_nepisode=1 batch_size_run=1 scene_defaults=False"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return Run(f"config=qmix {TEAM} {BRIEF}", tmp_path_factory.mktemp("3m")).models


def play(policy, map_name, n_steps=8):
    """The actions taken, from a start within reach of the enemy."""
    env = Skirmish(SkirmishSettings(map_name, entities=True), EnvContext(1))
    env.reset(EpisodeSeeds(0))
    env.arrays.position[:] = 14 + (env.arrays.position - 14) / 4
    taken = []
    for _ in range(n_steps):
        view = {name: x[0] for name, x in env.observe(np.array([0])).items()}
        obs = {sensor.name: view[sensor.name] for sensor in env.spec.sensors}
        actions = policy.act(obs, view["avail_actions"], alive=view["alive"])
        env.advance(Actions(*(part[None] for part in actions)))
        taken.append(actions.discrete[:, 0].tolist())
    return taken


def test_it_is_evaluated_as_a_team_that_starts_from_its_weights_there(trained, tmp_path):
    there = "env_args.map_name=5m_vs_6m"
    moved = Run(f"config=qmix {TEAM} {BRIEF} {there} init_from={trained}", tmp_path).models
    torch.testing.assert_close(
        *(find_checkpoint(m).read("learner")["mac"] for m in (trained, moved))
    )
    tests = [Run(f"checkpoint_path={m} evaluate=True {there}", tmp_path) for m in (trained, moved)]
    assert tests[0].latest == tests[1].latest
    assert play(load_policy(trained), "5m_vs_6m") == play(load_policy(moved), "5m_vs_6m")


def test_a_policy_takes_its_sizes_from_each_episode(tmp_path):
    policy = load_policy(untrained(tmp_path, f"config=qmix {TEAM}"))
    first = play(policy, "3m")
    with pytest.raises(InputError, match="within an episode"):
        play(policy, "8m")
    policy.reset()
    assert np.shape(play(policy, "8m")) == (8, 8)
    assert (policy.spec.n_agents, policy.spec.actions.branches) == (8, (14,))
    policy.reset()
    with pytest.raises(InputError, match="has shape"):  # its units have a kind
        play(policy, "2s3z")
    assert play(policy, "3m") == first


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("qmix obs_agent_id=True", "train with obs_agent_id=False"),
        ("happo", "train with share_parameters=True"),
        ("dcg", "a GraphController has weights for each target"),
        ("qmix agent=rnn", "agent=entity"),
    ],
)
def test_a_team_that_is_bound_to_its_size_says_why(words, reason, tmp_path):
    models = untrained(tmp_path / "models", f"{TEAM} config={words}")
    with pytest.raises(CheckpointError, match=reason):
        Run(f"checkpoint_path={models} evaluate=True env_args.map_name=8m", tmp_path)
    if "rnn" not in words:
        with pytest.raises(CheckpointError, match=reason):
            play(load_policy(models), "8m")


@pytest.mark.parametrize("words", ["env_args.map_name=8m", "env_args.map_name=2s3z evaluate=True"])
def test_it_neither_resumes_at_another_size_nor_plays_other_features(trained, words, tmp_path):
    with pytest.raises(CheckpointError, match="but this environment has"):
        Run(f"checkpoint_path={trained} {words}", tmp_path)
