import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from mpe2 import simple_speaker_listener_v4, simple_spread_v4

from marl.core.errors import MarlError
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.random_play import random_actions
from tests.envs.playing import batch, choose, part, play, team

SPREAD = EnvSpec(3, (Sensor("obs", (18,)),), ActionSpec((5,)))
ZOMBIES = "butterfly/knights_archers_zombies"


class Relay(pettingzoo.ParallelEnv):
    """a leaves at step 1, c joins at step 2, and time is up at step 3."""

    possible_agents = ("a", "b", "c")

    def __init__(self, newcomer="c"):
        self.newcomer = newcomer

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Box(0, 9, (1,)), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def state(self):
        return np.float32([self.t, 7])

    def reset(self, seed=None, options=None):
        self.t, self.agents, self.received = 0, ["a", "b"], []
        return self.show(self.agents)

    def step(self, actions):
        self.t += 1
        self.received.append(actions)
        named = self.agents + [self.newcomer] * (self.t == 2)
        self.agents = [agent for agent in named if agent != "a" and self.t < 3]
        seen, infos = self.show(named)
        ended = {agent: agent == "a" for agent in named}
        return seen, dict.fromkeys(named, self.t), ended, dict.fromkeys(named, self.t == 3), infos

    def show(self, named):
        seen = {agent: {"observation": [self.t + 1]} for agent in named}
        infos = {agent: {"score": ord(agent) - ord("a"), "name": agent} for agent in named}
        seen["b"]["action_mask"] = np.int8([1, 0, 1])
        infos.get("c", {})["action_mask"] = np.int8([0, 1, 1])
        return seen, infos


RELAY = "tests.envs.adapters.test_pettingzoo:Relay"


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("pettingzoo", "mpe2.simple_spread_v4"),
        ("pettingzoo", "mpe/simple_spread-v4"),
        ("pettingzoo", "pz-mpe-simple-spread-v3"),
        ("gymma", "pz-mpe-simple-spread-v3"),
    ],
)
def test_every_spelling_leads_to_spread_whose_state_is_not_stored(name, key):
    assert team(name, key=key).spec == SPREAD
    banner = part(name, key=key).settings.banner()
    assert "installed version" in banner if key.startswith("pz-") else banner is None


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("module", [simple_spread_v4, simple_speaker_listener_v4])
def test_an_episode_is_the_packages_own_to_the_last_reward(module, continuous):
    kwargs, rng = {"continuous_actions": continuous}, np.random.default_rng(0)
    ours, theirs = (
        team("pettingzoo", key=module.__name__, kwargs=kwargs),
        module.parallel_env(**kwargs),
    )
    observation, _ = ours.reset(5), theirs.reset(seed=5)
    for t in range(1, 26):
        actions = random_actions(ours.spec.actions, observation.avail_actions, rng)
        sent = {}
        for agent, discrete, numbers in zip(theirs.agents, *actions, strict=True):
            space = theirs.action_space(agent)
            sent[agent] = (numbers[: space.shape[0]] + 1) / 2 if continuous else discrete[0]
            assert space.contains(sent[agent])
        observation, outcome = ours.step(actions)
        seen, rewards, *_ = theirs.step(sent)
        for padded, own in zip(observation.obs["obs"], seen.values(), strict=True):
            np.testing.assert_allclose(padded, np.pad(own, (0, len(padded) - len(own))), atol=1e-5)
        np.testing.assert_allclose(outcome.rewards, list(rewards.values()), atol=1e-5)
        assert all(outcome.rewards) and not outcome.terminated and outcome.truncated == (t == 25)


def test_seats_stay_put_as_agents_come_and_go():
    env = team("pettingzoo", key=RELAY)
    assert env.spec == EnvSpec(
        3, (Sensor("obs", (1,)),), ActionSpec((3,)), (Sensor("state", (2,)),)
    )
    assert env.reset(0).alive.tolist() == [1, 1, 0]
    shown, outcomes = zip(*(env.step(choose(0, 2, 1)) for _ in range(3)), strict=True)
    assert env.env.received == [{"a": 0, "b": 2}, {"b": 2}, {"b": 2, "c": 1}]
    assert [o.alive.tolist() for o in shown] == [[0, 1, 0], [0, 1, 1], [0, 1, 1]]
    assert [o.rewards for o in outcomes] == [[1, 1, 0], [0, 2, 2], [0, 3, 3]]
    assert [(o.terminated, o.truncated) for o in outcomes] == [(0, 0), (0, 0), (0, 1)]
    assert shown[-1].obs["obs"].tolist() == [[0], [4], [4]]
    assert shown[-1].state["state"].tolist() == [3, 7]
    assert shown[1].avail_actions[1:].tolist() == [[1, 0, 1], [0, 1, 1]]
    assert play(batch("pettingzoo", key=RELAY), 3)[-1].info == [{"score": 1.5}]


def test_real_agents_die_one_by_one_and_the_game_terminates():
    with batch("pettingzoo", key=ZOMBIES, kwargs={"line_death": True, "spawn_delay": 2}) as env:
        assert [sensor.name for sensor in env.spec.state] == ["state"]
        reports = play(env, 250)
    end = next(t for t, rows in enumerate(reports) if rows.n_ended)
    living = [rows.view["alive"][0].sum() for rows in reports[:end]]
    assert living[0] == 4 > living[-1] and living == sorted(living, reverse=True)
    assert reports[end].terminated[0] and reports[end].view["alive"][1].all()


def test_real_images_stay_bytes():
    with batch("pettingzoo", key="butterfly/cooperative_pong", frame_stack=2) as env:
        assert env.spec.sensors == (Sensor("obs_image", (280, 480, 6), "image", "uint8"),)
        assert play(env, 1)[-1].view["obs_image"].max() == 255


@pytest.mark.parametrize("key", ["mpe2.simple_spread_v4", "sisl/pursuit"])
def test_pictures_need_no_setting(key):
    with batch("pettingzoo", key=key) as env:
        play(env, 1)
        picture = env.render(0)
    assert picture.shape[2] == 3 and picture.dtype == np.uint8 and picture.std() > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "name a task"),
        ({"key": "mpe2.simple_spread_v3"}, "Did you mean 'mpe2.simple_spread_v4'"),
        ({"key": "pz-mpe-simple-sprad-v3"}, "Did you mean 'mpe/simple_spread-v4'"),
        ({"key": "classic/tictactoe"}, "turn-based"),
        ({"key": "mpe2.simple_spread_v4:env"}, "turn-based"),
        ({"key": "json"}, "no parallel_env"),
        ({"key": "mpe2.simple_v3", "kwargs": {"colour": 1}}, "env_args.kwargs.*colour"),
        ({"key": RELAY, "kwargs": {"newcomer": "z"}}, "'z' is not among the possible_agents"),
    ],
)
def test_mistakes_get_a_clear_message(settings, message):
    with pytest.raises(MarlError, match=message):
        play(batch("pettingzoo", **settings), 3)


class Stating(Relay):
    def __init__(self, tell, space=None):
        super().__init__()
        self.state, self.state_space = lambda: tell(self), space


def stating(tell, space=None):
    return team("pettingzoo", key=f"{__name__}:Stating", kwargs={"tell": tell, "space": space})


@pytest.mark.parametrize(
    "space",
    [None, spaces.Box(0, 1, (4,)), {"clock": spaces.Box(0, 9, ()), "map": spaces.Box(0, 9, (3,))}],
)
def test_a_state_may_be_a_dict(space):
    env = stating(lambda env: {"map": [7, 8, 9], "clock": env.t}, space)
    env.reset(0)
    assert env.step(choose(0, 0, 0))[0].state["state"].tolist() == [1, 7, 8, 9]


def test_a_state_by_agent_follows_who_is_there():
    env = stating(lambda env: {agent: ([ord(agent)], [1, 2]) for agent in env.agents})
    assert env.reset(0).state["state"].tolist() == [97, 1, 2, 98, 1, 2, 0, 0, 0]
    env.step(choose(0, 0, 0))
    assert env.step(choose(0, 0, 0))[0].state["state"].tolist() == [0, 0, 0, 98, 1, 2, 99, 1, 2]


def test_a_state_of_none_is_no_state():
    assert stating(lambda env: None).spec.state == ()


@pytest.mark.parametrize(
    ("tell", "problem"),
    [
        (lambda env: {"phase": "day"}, r"state\(\)\['phase'\] is a str"),
        (lambda env: dict.fromkeys(range(env.t + 1), 0), "gained the key 1"),
        (lambda env: {"map": [0] * (env.t + 1)}, "The state does not fit"),
    ],
)
def test_a_state_that_cannot_be_read_is_named(tell, problem):
    with pytest.raises(MarlError, match=problem):
        env = stating(tell)
        env.reset(0)
        env.step(choose(0, 0, 0))


@pytest.mark.parametrize("factory", ["", ":parallel_env"])
def test_a_module_that_its_package_hands_on(factory):
    """As gymnasium_robotics does with mamujoco_v1, and this module with simple_spread_v4."""
    assert team("pettingzoo", key=f"{__name__}.simple_spread_v4{factory}").spec == SPREAD
