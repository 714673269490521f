import json
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from marl.checkpoints.checkpoint import MANIFEST
from marl.cli import main
from marl.config import resolve
from marl.core.errors import MarlError
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.once import warn_once
from tests.envs.playing import assert_same_reports, batch, choose, part, play, team

FORAGING = "lbforaging:Foraging-5x5-2p-1f-v3"
WAREHOUSE = "rware:rware-tiny-2ag-v2"


class Scripted(gymnasium.Env):
    """Answers each step with the next entry of ``script``."""

    def __init__(self, script=(), info=None, observation=None):
        self.observation_space = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (3,))])
        self.action_space = spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2, start=5)])
        self.script, self.info, self.received = list(script), info or {}, []
        self.observation = observation or (1, np.ones(3))

    def reset(self, seed=None, options=None):
        return self.observation, self.info

    def step(self, action):
        self.received.append(action)
        return self.observation, *self.script.pop(0), self.info


@pytest.fixture
def scripted(monkeypatch):
    registration = gymnasium.envs.registration.EnvSpec("Scripted-v0", Scripted)
    monkeypatch.setitem(gymnasium.registry, "Scripted-v0", registration)

    def start(single_agent=False, **kwargs):
        env = team("gym", key="Scripted-v0", single_agent=single_agent, kwargs=kwargs)
        return env, env.reset(0)

    return start


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("key", "n_agents", "size", "choices"),
    [
        (FORAGING, 2, 9, 6),
        (WAREHOUSE, 2, 71, 5),
        ("rware-tiny-2ag-v2", 2, 71, 5),
        ("CartPole-v1", 1, 4, 2),
        ("FrozenLake-v1", 1, 16, 4),
        ("Blackjack-v1", 1, 45, 2),
    ],
)
def test_sizes_are_discovered_without_a_warning(key, n_agents, size, choices):
    with batch("gymma", 2, key=key) as env:
        assert env.spec == EnvSpec(n_agents, (Sensor("obs", (size,)),), ActionSpec((choices,)))
        play(env, 5)
    assert part("gym", key=key).settings.task() == key


@pytest.mark.parametrize("key", [FORAGING, WAREHOUSE, "CartPole-v1", "Blackjack-v1"])
def test_episodes_are_the_packages_own(key):
    rng, ours = np.random.default_rng(0), team("gym", key=key)
    n_agents, earned = ours.spec.n_agents, 0.0
    for seed in range(1 if key == WAREHOUSE else 6):
        theirs = gymnasium.make(key, disable_env_checker=True)
        observation, (seen, _), over = ours.reset(seed), theirs.reset(seed=seed), False
        while not over:
            choices = rng.integers(ours.spec.actions.n_choices, size=n_agents).tolist()
            observation, outcome = ours.step(choose(*choices))
            seen, reward, terminated, truncated, _ = theirs.step(
                choices if n_agents > 1 else choices[0]
            )
            flat = spaces.flatten(theirs.observation_space, seen)
            np.testing.assert_array_equal(observation.obs["obs"].ravel(), flat)
            np.testing.assert_array_equal(outcome.rewards, np.ravel(reward))
            over, earned = terminated or truncated, earned + np.abs(reward).sum()
            assert outcome.team_reward == 0 and (outcome.terminated or outcome.truncated) == over
    assert earned or key == WAREHOUSE


@pytest.mark.parametrize(
    ("key", "settings", "length"),
    [
        (FORAGING, {}, 50),
        (FORAGING, {"time_limit": 7}, 7),
        (FORAGING, {"kwargs": {"max_episode_steps": 60}}, 60),
        (WAREHOUSE, {"kwargs": {"max_steps": 9}}, 9),
        (WAREHOUSE, {"kwargs": {"max_inactivity_steps": 4}}, 4),
        ("MountainCar-v0", {}, 200),
        ("MountainCar-v0", {"kwargs": {"max_episode_steps": 3}}, 3),
    ],
)
def test_a_time_limit_is_a_truncation(key, settings, length):
    env = team("gym", key=key, **settings)
    env.reset(0)
    outcomes = [env.step(choose(*[0] * env.spec.n_agents))[1] for _ in range(length)]
    assert [o.truncated for o in outcomes] == [False] * (length - 1) + [True]
    assert not any(o.terminated for o in outcomes)


def test_the_last_food_terminates_even_on_the_last_step():
    reports = play(batch("gym", 8, key=FORAGING, kwargs={"max_episode_steps": 1}), 60)
    terminated = np.concatenate([rows.terminated[:8] for rows in reports[1:]])
    fed = np.concatenate([rows.rewards[:8].any(-1) for rows in reports[1:]])
    assert fed.any() and not fed.all()
    np.testing.assert_array_equal(terminated, fed)


@pytest.mark.parametrize("key", [FORAGING, WAREHOUSE, "Taxi-v4"])
def test_an_episode_depends_on_its_seed_alone(key):
    env = batch("gym", 2, key=key, time_limit=3)
    first = play(env, 20)
    assert_same_reports(play(env, 20), first)
    restored = batch("gym", 2, key=key, time_limit=3)
    restored.restore(env.snapshot())
    assert_same_reports(play(restored, 20, 1, first[-1]), play(env, 20, 1, first[-1]))


def test_taxis_mask_is_read_from_its_info():
    _, info = gymnasium.make("Taxi-v4").reset(seed=3)
    allowed = team("gym", key="Taxi-v4").reset(3).avail_actions
    assert allowed.tolist() == [info["action_mask"].tolist()] and not allowed.all()


def test_a_teams_masks_are_padded(scripted):
    assert scripted()[1].avail_actions.tolist() == [[1, 1, 1], [1, 1, 0]]
    _, observation = scripted(info={"action_mask": [[1, 0, 1], [0, 1]]})
    assert observation.avail_actions.tolist() == [[1, 0, 1], [0, 1, 0]]


def test_masks_are_read_from_a_method(scripted, monkeypatch):
    monkeypatch.setattr(Scripted, "action_masks", lambda _: [[0, 0, 1], [1, 0]], raising=False)
    assert scripted()[1].avail_actions.tolist() == [[0, 0, 1], [1, 0, 0]]


def test_one_reward_for_a_team_is_the_teams(scripted):
    env, _ = scripted(script=[(2.5, False, False)])
    _, outcome = env.step(choose(2, 1))
    assert (outcome.team_reward, outcome.rewards) == (2.5, None)
    assert env.env.unwrapped.received == [(2, 6)]


def test_tuples_can_be_one_agents(scripted):
    env, observation = scripted(single_agent=True)
    assert env.spec == EnvSpec(1, (Sensor("obs", (5,)),), ActionSpec((3, 2)))
    assert observation.obs["obs"].tolist() == [[0, 1, 1, 1, 1]]


@pytest.mark.parametrize("terminated", [False, True])
def test_a_team_plays_on_until_every_agent_is_done(scripted, terminated):
    script = [([1, 1], [True, False], False), ([0, 1], [True, terminated], True)]
    env, _ = scripted(script=script, info={"action_mask": [[0, 1, 0], [1, 1]]})
    observation, outcome = env.step(choose(1, 0))
    assert observation.alive.tolist() == [False, True]
    assert not outcome.terminated and not outcome.truncated
    observation, outcome = env.step(choose(2, 0))
    assert env.env.unwrapped.received[-1] == (1, 5), "the dead agent sends an allowed action"
    assert (outcome.terminated, outcome.truncated) == (terminated, not terminated)
    assert observation.alive.tolist() == [False, True]


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"observation": (1, np.ones(4))}, "Agent 1's observation does not fit"),
        ({"observation": (2, np.ones(3))}, "Agent 0's observation does not fit"),
        ({"observation": (1,)}, "1 observation for 2 agents"),
        ({"info": {"action_mask": [[1, 1, 1]]}}, "1 action mask for 2 agents"),
        ({"info": {"action_mask": [[1, 1], [1, 1]]}}, "mask has 2 entries"),
    ],
)
def test_a_broken_task_is_named(scripted, kwargs, message):
    with pytest.raises(MarlError, match=message):
        scripted(**kwargs)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "name a task"),
        ({"key": "Cartpole-v1"}, "Did you mean 'CartPole-v1'"),
        ({"key": FORAGING[:-1] + "2"}, f"Did you mean '{FORAGING}'"),
        ({"key": "no_such_package:Task-v0"}, "can't import 'no_such_package'"),
        ({"key": "vmas-balance"}, "env=vmas env_args.key=balance"),
        ({"key": "CartPole-v1", "kwargs": {"colour": 1}}, "env_args.kwargs.*colour"),
    ],
)
def test_a_wrong_key_gets_a_clear_message(settings, message):
    with pytest.raises(MarlError, match=message):
        team("gym", **settings)


def test_a_missing_package_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rware", None)
    with pytest.raises(MarlError, match=r'pip install -e "\.\[rware\]"'):
        team("gym", key=WAREHOUSE)


def test_pictures_need_no_setting():
    env = batch("gym", 1, key="CartPole-v1")
    play(env, 1)
    picture = env.render(0)
    assert picture.shape == (400, 600, 3) and picture.dtype == np.uint8 and picture.std() > 0


def test_masks_in_each_agents_own_info(scripted):
    _, first = scripted(info=[{"action_mask": [0, 1, 1]}, {}])
    assert first.avail_actions.tolist() == [[0, 1, 1], [1, 1, 0]]


def test_a_number_too_large_to_log_is_skipped_with_one_warning(scripted, caplog):
    warn_once.cache_clear()
    kwargs = {"script": [(0, True, False)] * 2, "info": {"ways": 10**400, "score": 3}}
    reports = play(batch("gym", 2, key="Scripted-v0", kwargs=kwargs), 2)
    assert list(reports[-1].info) == [{"score": 3}] * 2
    (message,) = caplog.messages
    assert "info['ways']" in message


class Frames(Scripted):
    def __init__(self, max_episode_steps=None, queue=None):
        self.observation_space = spaces.Box(0, 255, (2, 8, 8, 3), np.uint8)
        self.action_space = spaces.Discrete(2)
        self.observation, self.info = np.ones((2, 8, 8, 3), np.uint8), {}
        self.received, self.given = [], (max_episode_steps, queue and queue.pop())

    def step(self, action):
        return self.observation, 1.0, False, False, {}


@pytest.fixture
def frames(monkeypatch):
    registration = gymnasium.envs.registration.EnvSpec("Frames-v0", Frames, max_episode_steps=3)
    monkeypatch.setitem(gymnasium.registry, "Frames-v0", registration)


def test_arguments_reach_every_copy_unchanged(frames):
    env = batch("gym", 2, key="Frames-v0", kwargs={"max_episode_steps": 5, "queue": [1, 2]})
    assert [copy.env.unwrapped.given for copy in env.copies.envs.values()] == [(5, 2)] * 2
    assert [rows.n_ended for rows in play(env, 5)] == [0, 0, 0, 0, 0, 2]


def test_settings_that_can_have_no_effect_are_refused():
    with pytest.raises(MarlError, match=r"image_layout.*no Box of three axes"):
        team("gym", key="CartPole-v1", image_layout="channels_last")
    with pytest.raises(MarlError, match="single_agent"):
        part("gym", key="pz-mpe-simple-spread-v3", single_agent=True)


def test_a_run_from_before_image_layout_keeps_its_flat_stacks(frames, tmp_path):
    place = f"local_results_path={tmp_path}"
    tiny = "config=iql env=gym env_args.key=Frames-v0 t_max=0 test_nepisode=1 use_tensorboard=False"
    assert main(["with", *tiny.split(), "env_args.image_layout=flat", place]) == 0
    (manifest,) = tmp_path.glob(f"models/*/*/{MANIFEST}")
    saved = json.loads(manifest.read_text())
    del saved["config"]["env_args"]["image_layout"]
    manifest.write_text(json.dumps(saved))
    assert main(["with", f"checkpoint_path={manifest.parent}", "evaluate=True", place]) == 0

    def repeated(config):
        (tmp_path / "config.json").write_text(json.dumps(config))
        return resolve(
            [f"{key}={tmp_path / 'config.json'}" for key in ("config", "env")]
        ).settings.env.settings.image_layout

    assert repeated(saved["config"]) == "flat_stacks"
    assert repeated(resolve(tiny.split()).values) is None
