"""What the classes of PyMARL's forks take, return and expect."""

import gym
import numpy as np
import pytest
import torch

from marl.core.errors import EnvError
from marl.core.specs import ActionSpec
from marl.envs.contract import Actions
from marl.envs.factory import make_team
from tests.envs.adapters.test_pymarl import Old
from tests.envs.playing import choose, team
from tests.running import Run, configure

HERE = "tests.envs.adapters.test_pymarl_classes"


def built(name, words=""):
    words = f"config=ippo env=pymarl env_args.key={HERE}:{name} {words}"
    return make_team(configure(words).settings.env)


class Picky(Old):
    def __init__(self, seed, wants):
        super().__init__(seed)
        self.wants = wants

    def step(self, actions):
        self.t += 1  # before it fails
        if self.wants == "tensor":
            chosen = [int(action.cpu()) for action in actions]
        elif self.wants == "list":
            chosen = [0, 2] if actions == [0, 2] else []
        else:
            chosen = actions.astype(self.wants)
        return torch.tensor(float(sum(chosen))), False, {}


@pytest.mark.parametrize("wants", ["tensor", "list", "int32"])
def test_actions_come_in_the_form_that_step_takes(wants):
    env, plain = (team("pymarl", key=f"{HERE}:Picky", kwargs={"wants": w}) for w in (wants, "int8"))
    env.reset(5), plain.reset(5)
    for _ in range(2):
        (seen, outcome), (expected, _) = env.step(choose(0, 2)), plain.step(choose(0, 2))
        assert outcome.team_reward == 2 and np.array_equal(seen.obs["obs"], expected.obs["obs"])


def test_a_fault_of_the_class_is_reported_for_every_form():
    env = team("pymarl", key=f"{HERE}:Picky", kwargs={"wants": "no such type"})
    env.reset(5)
    with pytest.raises(TypeError, match="no such type") as caught:
        env.step(choose(0, 2))
    assert "as a tensor" in caught.value.__notes__[1]


class Continuous(Old):
    def __init__(self, **info):
        super().__init__(0)
        box = gym.spaces.Box
        spaces = [box(0, 4, (1,)), gym.spaces.Tuple([box(-2, 2, (1,)), box(5, 7, (1,))])]
        self.info = {"action_spaces": spaces, "actions_dtype": np.float32} | info

    def get_env_info(self):
        return super().get_env_info() | self.info


def test_boxes_are_continuous_actions_within_their_bounds():
    env = built("Continuous")
    assert env.spec.actions == ActionSpec((), 2)
    env.reset(0)
    env.step(Actions(np.zeros((2, 0), int), np.float32([[1, 1], [-0.5, -1]])))
    assert env.env.actions == [[4, 0], [-1, 5]]


@pytest.mark.parametrize(
    ("info", "message"),
    [
        ({"action_spaces": None}, "no action_spaces"),
        ({"action_spaces": [gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)]}, "mixed"),
        ({"normalise_actions": True}, "normalise_actions"),
    ],
)
def test_continuous_actions_that_cant_be_read_are_refused(info, message):
    with pytest.raises(EnvError, match=message):
        team("pymarl", key=f"{HERE}:Continuous", kwargs=info)


class Rewarding(Old):
    def __init__(self, seed, common_reward=False, reward_scalarisation=None):
        super().__init__(seed)
        self.got = common_reward, reward_scalarisation


class HandsOn(Rewarding):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)


class Reads(Old):
    def __init__(self, **kwargs):
        super().__init__(kwargs["seed"])
        self.got = kwargs.get("common_reward"), kwargs.pop("reward_scalarisation")


class Nested(Old):
    def __init__(self, batch_size=None, **kwargs):
        super().__init__(0)
        self.got = kwargs["env_args"]


@pytest.mark.parametrize("name", ["Rewarding", "HandsOn", "Reads"])
def test_a_class_that_takes_the_reward_keys_gets_the_runs(name):
    assert built(name).env.got == (True, "sum")
    assert built(name, "common_reward=False reward_scalarisation=mean").env.got == (False, "mean")


def test_a_class_that_reads_env_args_gets_its_arguments_there():
    assert built("Nested", "env_args.size=3").env.got == {"seed": 0, "size": 3}


class Batchy(Old):
    def step(self, actions):
        super().step(actions)
        return None, np.array([[1.0, 2.0]]), [True, False], [False, False], {}

    def get_obs(self):
        return np.arange(4.0).reshape(1, 2, 2)

    def get_state(self):
        return np.full((1, 1), 7)

    def get_avail_actions(self):
        return [super().get_avail_actions()]


def test_a_leading_axis_of_one_is_dropped_and_a_team_plays_until_all_are_done():
    env = built("Batchy")
    env.reset(0)
    seen, outcome = env.step(choose(0, 2))
    assert (seen.obs["obs"].tolist(), seen.state["state"].tolist()) == ([[0, 1], [2, 3]], [7])
    assert seen.avail_actions.tolist() == [[1, 1, 0], [0, 1, 1]]
    assert (outcome.rewards, outcome.terminated, outcome.truncated) == ([1, 2], False, False)


class Filming(Old):
    replays = 0

    def save_replay(self):
        Filming.replays += 1


def test_a_checkpoint_with_save_replay_is_evaluated_and_its_replay_saved(tmp_path):
    words = f"config=iql env=pymarl env_args.key={HERE}:Filming batch_size_run=1 test_nepisode=1"
    trained = Run(f"{words} t_max=3 save_replay=True", tmp_path)
    assert Filming.replays == 0
    replay = f"checkpoint_path={trained.models} save_replay=True"
    run = Run(replay, tmp_path)
    assert Filming.replays == 1 and "add evaluate=False" in run.config.notices[0]
    for more, evaluates in (("t_max=3", True), ("t_max=9", False), ("evaluate=False", False)):
        assert configure(f"{replay} {more}").settings.evaluate is evaluates
