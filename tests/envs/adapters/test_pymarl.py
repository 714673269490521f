import random

import numpy as np
import pytest

from marl.core.errors import MarlError
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.check import check_env
from tests.envs.playing import batch, choose, play, team

HERE = "tests.envs.adapters.test_pymarl"


class Old:
    """PyMARL's form: a seed for the constructor, and three results from step."""

    def __init__(self, seed, ends_at=None, flag=False):
        self.seed, self.ends_at, self.flag = seed, ends_at, flag

    def get_env_info(self):
        return {"n_agents": 2, "n_actions": 3, "obs_shape": 2, "state_shape": 1, "episode_limit": 3}

    def reset(self):
        self.t, self.actions = 0, None

    def step(self, actions):
        self.t, self.actions = self.t + 1, actions.tolist()
        over = self.t == self.ends_at
        return 1.5, over, {"won": True, "episode_limit": over and self.flag}

    def get_obs(self):
        return [np.array([self.t, np.random.rand() + random.random()])] * 2  # noqa: NPY002

    def get_state(self):
        return [self.seed % 1000]

    def get_avail_actions(self):
        return [[1, 1, 0], [0, 1, 1]]

    def close(self):
        raise NotImplementedError


class New(Old):
    """EPyMARL's form: a seed for reset, and five results."""

    def reset(self, seed=None, options=None):
        super().reset()
        self.seed = seed

    def step(self, actions):
        _, over, info = super().step(actions)
        return self.get_obs(), [1.0, 2.0], over, False, info


@pytest.mark.parametrize(("kind", "rewards"), [("Old", (1.5, None)), ("New", (0, [1, 2]))])
def test_both_forms_are_read(kind, rewards):
    env = team("pymarl", key=f"{HERE}:{kind}")
    state = (Sensor("state", (1,)),)
    assert env.spec == EnvSpec(2, (Sensor("obs", (2,)),), ActionSpec((3,)), state)
    assert env.reset(42).avail_actions.tolist() == [[1, 1, 0], [0, 1, 1]]
    observation, outcome = env.step(choose(0, 2))
    assert env.env.actions == [0, 2] and observation.state["state"].tolist() == [42]
    assert (outcome.team_reward, outcome.rewards) == rewards
    env.close()


@pytest.mark.parametrize(
    ("kwargs", "length", "terminated"),
    [
        ({"ends_at": 2}, 2, True),
        ({"ends_at": 3}, 3, True),
        ({"ends_at": 2, "flag": True}, 2, False),
        ({}, 3, False),
    ],
)
def test_the_episode_limit_is_a_truncation(kwargs, length, terminated):
    *earlier, last = play(batch("pymarl", key=f"{HERE}:Old", kwargs=kwargs), length)
    assert not any(rows.n_ended for rows in earlier) and last.info == [{"won": 1}]
    assert (last.terminated[0], last.truncated[0]) == (terminated, not terminated)


def test_copies_seeded_only_when_built_get_different_seeds_and_no_snapshot():
    env = batch("pymarl", 3, key=f"{HERE}:Old")
    assert len(set(play(env, 0)[0].view["state"].ravel().tolist())) == 3
    assert env.snapshot() is None


def test_the_global_generators_are_each_episodes_own():
    before = random.getstate()
    report = check_env(batch("pymarl", 3, key=f"{HERE}:New"), steps=12)
    assert not report.faults and not report.warnings and random.getstate() == before


def test_a_class_named_as_env_is_sent_here():
    with pytest.raises(MarlError, match=f"env=pymarl .* env_args.key={HERE}:Old"):
        batch(f"{HERE}:Old")


def test_another_kind_of_class_is_refused():
    with pytest.raises(MarlError, match="no MultiAgentEnv"):
        batch("pymarl", key="json:JSONDecoder")
