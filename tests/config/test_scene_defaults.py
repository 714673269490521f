"""The rules, on scenes that are only described."""

from dataclasses import replace

import pytest

from marl.config.scene_defaults import KEYS, Scene, as_asked, choose
from marl.core.scheme import team_layout
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.core.survey import Survey
from tests.running import PRESETS, configure


def scene(sensor, n_agents=3, areas=12, length=1000, rewarded=0.001):
    spec = EnvSpec(n_agents, (sensor,), ActionSpec((7,)))
    return Scene(spec, Survey(areas, length, rewarded), team_layout(spec).row_bytes)


GRID = scene(Sensor("obs_image_0", (20, 20, 6), "image", "uint8"), areas=4)
SMALL = scene(Sensor("obs", (30,)), areas=8, length=25, rewarded=0.5)
ODD_ONES = [
    scene(Sensor("obs", (1,)), n_agents=1, areas=1, length=1, rewarded=0),
    scene(Sensor("obs", (400,)), n_agents=200, areas=5000),
    scene(Sensor("obs_camera", (1080, 1920, 3), "image"), n_agents=8, areas=1, length=40),
]


def chosen(words, on=GRID):
    choices = choose(configure(f"env=unity env_args.editor=True {words}"), on)
    assert all(choice.reason for choice in choices.values())
    return {key: choice.value for key, choice in choices.items()}


@pytest.mark.parametrize("name", PRESETS)
def test_every_algorithm_gets_valid_settings_and_a_buffer_within_the_budget(name):
    config = configure(f"config={name} env=push")
    for on in (GRID, SMALL, *ODD_ONES):
        choices = choose(config, on)
        values = choices.applied().values
        assert {key: values[key] for key in choices} == {k: c.value for k, c in choices.items()}
    values = choose(config, GRID).applied().values
    assert values.get("rollout_steps") or 0.9e9 < values["buffer_steps"] * GRID.step_bytes <= 1e9


@pytest.mark.parametrize("name", ["qmix", "mappo", "maddpg"])
def test_short_episodes_with_frequent_rewards_train_as_in_the_papers(name):
    found = chosen(f"config={name}", SMALL)
    assert found.keys() <= {"test_nepisode", "test_interval", "test_share", "buffer_steps"}
    assert (found["test_nepisode"], found["test_interval"]) == (32, 10_000)


@pytest.mark.parametrize("name", ["qmix", "poca", "ddpg"])
def test_whatever_the_user_sets_is_not_chosen(name):
    values = configure(f"config={name} env=push").values
    for key in chosen(f"config={name}"):
        assert key not in chosen(f"config={name} {key}={values[key]}")
        for rival in values.keys() & KEYS[key]:
            assert key not in chosen(f"config={name} {rival}={values[rival] or 5}")


def test_later_rules_build_on_the_users_values():
    found = chosen("config=qmix window=50 batch_size=8 test_nepisode=40")
    assert (found["updates_per_step"], found["burn_in"]) == (8 / (8 * 50), 10)
    assert found["test_interval"] == 370_000  # nine times 40 episodes of 1,024 steps
    assert chosen("config=mappo rollout_steps=5120")["n_minibatches"] == 20
    assert "updates_per_step" not in chosen("config=qmix window=null")


def test_the_horizon_shortens_only_where_chance_finds_several_rewards_an_episode():
    def on(rewarded, words="config=qmix"):
        return chosen(words, scene(Sensor("obs", (400,)), rewarded=rewarded))

    assert on(0.003)["gamma"] == 0.975
    assert not any("gamma" in found for found in (on(0.001), on(0.5), on(0.003, "config=mappo")))
    assert [on(rewarded)["success_share"] for rewarded in (0, 0.003)] == [0.5, 0.25]
    assert on(0.003)["updates_per_step"] > 1.9 * on(0.5)["updates_per_step"]


def test_tests_are_given_up_only_with_rare_rewards_and_no_time_limit_in_sight():
    def on(sizes, has_limit, words=""):
        survey = sizes.survey._replace(saw_a_time_limit=has_limit)
        return chosen(f"config=poca {words}", replace(sizes, survey=survey))

    assert on(GRID, False)["test_give_up"] == 0.2
    for found in (on(GRID, True), on(SMALL, False), on(GRID, False, "test_interval=5000")):
        assert "test_give_up" not in found


def test_a_batch_that_is_counted_in_episodes_stays_so_where_they_are_short():
    sparse = scene(Sensor("obs", (30,)), length=50)
    assert "window" in chosen("config=qmix", sparse)
    assert "window" not in chosen("config=qmix batch_size=32", sparse)


def test_whole_episodes_and_long_returns_are_not_cut_into_fragments():
    assert "fragment_steps" not in chosen("config=mappo batch_size=10")
    assert "fragment_steps" not in chosen("config=mappo q_nstep=100")


def test_a_preset_is_lowered_for_a_large_scene_and_never_raised():
    assert chosen("config=ddpg")["buffer_steps"] < 200_000
    assert chosen("config=ddpg")["updates_per_step"] < 0.25
    assert not chosen("config=ddpg", SMALL).keys() & {"buffer_steps", "updates_per_step"}


def test_without_a_clip_a_rollout_gets_one_step():
    assert not chosen("config=maa2c").keys() & {"epochs", "n_minibatches"}


@pytest.mark.parametrize("name", ["qmix", "mappo"])
def test_nothing_depends_on_the_length_of_the_run(name):
    assert chosen(f"config={name} t_max=100") == chosen(f"config={name} t_max=1e9")


def test_a_saved_configuration_leaves_open_what_was_open():
    asked = as_asked(configure("config=qmix env=push lr=0.01"))
    assert asked["lr"] == 0.01 and not asked.keys() & {"window", "buffer_size", "buffer_steps"}
    tuned = configure("config=qmix env=spread")
    assert as_asked(tuned) == tuned.values
