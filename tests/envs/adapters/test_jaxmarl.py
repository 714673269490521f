"""JAX is imported inside the tests, since each process that collects this file would pay for it."""

import os
import sys

import numpy as np
import pytest
import torch
from torch._dynamo.utils import counters

from marl.config import presets
from marl.core.errors import MarlError
from marl.core.packing import pack, unpack
from marl.core.readings import put_on
from marl.core.seeding import EpisodeSeeds
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.adapters.jaxmarl import threefry
from marl.envs.canvas import BLUE, RED
from marl.envs.check import check_env
from marl.envs.contract import Actions
from marl.envs.random_play import random_actions
from tests.accel.test_recorded import graphs  # noqa: F401
from tests.envs.playing import assert_same_reports, batch, play
from tests.running import Run, collect, configure, parts_of

# Each program here runs only a few times, so optimising it would take most of the time.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")

ODD_RULES = {
    "attack_mode": "random",
    "see_enemy_actions": False,
    "walls_cause_death": False,
    "max_steps": 14,
    "won_battle_bonus": 3.0,
    "unit_type_health": [20, 125, 160, 150, 35, 80],
}


def choices(numbers):
    numbers = np.asarray(numbers)
    return Actions(numbers[..., None], np.zeros((*numbers.shape, 0), np.float32))


def packages_episode(env, seed, decisions):
    """What the package alone makes of an episode's seed and of each step's choices."""
    import jax

    key, step = jax.random.PRNGKey(seed), jax.jit(env.step_env)
    _, state = env.reset(jax.random.fold_in(key, 0))
    for t, chosen in enumerate(decisions, 1):
        actions = dict(zip(env.agents, chosen, strict=True))
        seen, state, rewards, dones, info = step(jax.random.fold_in(key, t), state, actions)
        yield seen, state, rewards, dones, info


def first_episode(env, seed=0):
    """Slot 0's reports after the first, and its choices, until its episode ends."""
    rng, rows, played = np.random.default_rng(0), env.reset(EpisodeSeeds(seed)), []
    while not rows.n_ended:
        chosen = random_actions(env.spec.actions, rows.view["avail_actions"], rng)
        rows = env.step(chosen)
        played.append((rows, chosen.discrete[0, :, 0]))
    return [*zip(*played, strict=True), int(EpisodeSeeds(seed).take(1)[0])]


def test_threefry_gives_the_published_vector_and_jaxs_numbers():
    import jax

    assert threefry.child((0, 0), 0) == (0x6B200159, 0x99BA4EFE)
    allowed = np.array([False, True, True, False, True])
    for index, key in enumerate(jax.random.split(jax.random.PRNGKey(7), 8)):
        ours = threefry.child((0, 7), index)
        assert list(ours) == key.tolist()
        assert threefry.uniform(ours) == jax.random.uniform(key)
        assert threefry.choice(ours, allowed) == jax.random.choice(key, 5, p=allowed / 3)


@pytest.mark.parametrize(
    ("map_name", "kwargs"), [("smacv2_5_units", {}), ("5m_vs_6m", ODD_RULES)], ids=["usual", "odd"]
)
def test_the_copy_of_smax_makes_every_step_as_the_package_does(map_name, kwargs):
    ours, theirs = (
        batch("smax", map_name=map_name, kwargs=kwargs, compiled=compiled)._simulator
        for compiled in (True, False)
    )
    assert ours.spec == theirs.spec
    slots, rng = np.arange(64), np.random.default_rng(0)
    worlds, view = theirs.start(theirs.empty(64), slots, slots)
    live, endings = np.ones(64, bool), []
    while live.any():
        # Most teams shoot whenever they can, so that some win.
        allowed = view["avail_actions"]
        eager = (np.arange(allowed.shape[-1]) > 4) * (slots % 4 > 0)[:, None, None]
        actions = choices(((rng.random(allowed.shape) + eager) * allowed).argmax(-1))
        # Each step starts from the package's state, as a difference in rounding would grow.
        _, our_view, ours_did = ours.step(ours.from_arrays(theirs.to_arrays(worlds)), actions, live)
        worlds, view, did = theirs.step(worlds, actions, live)
        pairs = [(our_view[name], view[name]) for name in view]
        pairs += [(ours_did.info[name], did.info[name]) for name in did.info]
        for a, b in [*pairs, *zip(ours_did[:-1], did[:-1], strict=True)]:
            np.testing.assert_allclose(a[live] * 1.0, b[live] * 1.0, atol=2e-4)
        over = live & (did.terminated | did.truncated)
        endings += zip(did.truncated[over], did.info["battle_won"][over], strict=True)
        live &= ~over
    assert (False, False) in endings
    assert (bool(kwargs), not kwargs) in endings  # time limits under the odd rules, or else wins


def test_an_smax_episode_is_the_packages_own_up_to_its_last_observation():
    env = batch("smax", map_name="smacv2_5_units")
    assert env.spec == EnvSpec(
        5, (Sensor("obs", (127,)),), ActionSpec((10,)), (Sensor("state", (120,)),)
    )
    reports, decisions, seed = first_episode(env)
    package = env._simulator.game.env
    theirs = packages_episode(package, seed, decisions)
    for rows, (seen, _, rewards, dones, _) in zip(reports, theirs, strict=True):
        view = {name: array[0] for name, array in rows.view.items()}
        np.testing.assert_allclose(view["obs"], [seen[a] for a in package.agents], atol=1e-3)
        np.testing.assert_allclose(view["state"], seen["world_state"], atol=1e-3)
        assert view["alive"].tolist() == [not dones[agent] for agent in package.agents]
        assert rows.team_reward[0] == pytest.approx(float(rewards["ally_0"]), abs=1e-6)
        assert not rows.rewards.any()
        assert rows.terminated[0] == dones["__all__"]
    assert reports[-1].info[0] == {"battle_won": 0, "dead_allies": 5, "dead_enemies": 0}
    assert not reports[-1].view["alive"][0].any() and reports[-1].view["alive"][1].all()

    colours = set(map(tuple, env.render(0).reshape(-1, 3)))
    assert {BLUE, RED} <= colours


def test_smax_as_entities_lists_each_enemy_in_the_row_of_its_attack():
    env = batch("smax", map_name="3m", entities=True)
    lists = Sensor("obs_allies", (2, 13), "entities"), Sensor("obs_enemies", (3, 13), "entities")
    assert env.spec.sensors == (Sensor("obs", (10,)), *lists)
    assert env.spec.actions == ActionSpec((8,), targets="obs_enemies")
    views = [rows.view for rows in play(env, 40)]
    enemies = np.concatenate([view["obs_enemies"] for view in views])
    may_shoot = np.concatenate([view["avail_actions"][..., 5:] for view in views])
    # Offsets are in units of a marine's sight, 9, and it shoots at under 5.
    is_near = enemies.any(-1) & (np.hypot(enemies[..., 1], enemies[..., 2]) < 5 / 9)
    assert np.array_equal(may_shoot, is_near) and (is_near.any(-1) != is_near.all(-1)).any()


def test_smax_repeats_restores_and_trains(tmp_path):
    wrapped = {"action_repeat": 3, "frame_stack": 2, "time_limit": 20}
    env = batch("smax", 11, map_name="smacv2_5_units", **wrapped)
    report = check_env(env, steps=30, seconds=np.inf)
    assert not report.faults and not report.warnings
    assert 0 < report.n_truncated < len(report.lengths)

    words = (
        "config=mappo env=smax env_args.map_name=smacv2_5_units batch_size_run=8 rollout_steps=128 "
        "test_nepisode=2 anneal_time=512"
    )
    whole = Run(f"{words} t_max=512", tmp_path)
    half = Run(f"{words} t_max=256", tmp_path)
    resumed = Run(f"checkpoint_path={half.models} t_max=512", tmp_path)
    assert resumed.latest["test_return_mean"] == whole.latest["test_return_mean"] > 0
    assert whole.latest["test_battle_won_mean"] == 0


def test_overcooked_is_shaped_in_training_alone_and_logs_the_two_returns_apart():
    env = batch("overcooked", kwargs={"max_steps": 150})
    env.set_parameters({"shaping": 0.5})
    reports, decisions, seed = first_episode(env)
    package, hints = env._simulator.game.env, 0
    theirs = packages_episode(package, seed, decisions)
    for rows, (seen, _, rewards, _, info) in zip(reports, theirs, strict=True):
        shaped = np.array([info["shaped_reward"][agent] for agent in package.agents])
        assert np.array_equal(rows.view["obs"][0], [seen[a].ravel() for a in package.agents])
        assert np.array_equal(rows.rewards[0], shaped / 2)
        assert rows.team_reward[0] == rewards["agent_0"]
        hints += shaped.sum()
    assert len(reports) == 150 and reports[-1].truncated[0]
    assert reports[-1].info[0] == {"sparse_return": 0, "shaped_return": hints} and hints > 0
    assert env.render(0).shape == (308, 384, 3)

    env.set_testing(True)
    assert not any(rows.rewards.any() for rows in first_episode(env)[0])
    with pytest.raises(MarlError, match=r"env_parameters\.speed"):
        env.set_parameters({"speed": 1})


def test_unequal_particles_are_padded_and_earn_their_own_rewards():
    streams = sys.stdout, sys.stderr
    env = batch("jaxmarl", 3, key="MPE_simple_speaker_listener_v4")
    assert (sys.stdout, sys.stderr) == streams
    assert env.spec == EnvSpec(2, (Sensor("obs", (11,)),), ActionSpec((5,)))
    reports = play(env, 30)
    view, last = reports[0].view, next(rows for rows in reports if rows.n_ended)
    assert view["avail_actions"][0].sum(1).tolist() == [3, 5] and not view["obs"][:, 0, 3:].any()
    assert last.truncated[:3].all() and last.view["alive"].all() and (last.rewards[:3] < 0).all()

    saved = env.snapshot()
    expected = play(env, 4, 1, reports[-1])
    env.restore(saved)
    assert_same_reports(play(env, 4, 1, reports[-1]), expected)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("jaxmarl", {"key": "hanabbi"}, "no task 'hanabbi'. Did you mean 'hanabi'"),
        ("smax", {"map_name": "2s3"}, "no SMAX map '2s3'. Did you mean '2s3z'"),
        ("smax", {"kwargs": {"walls": 1}}, "can't be built.*'walls'"),
        ("smax", {"kwargs": {"observation_type": "conic"}}, "env_args.compiled=False"),
        ("smax", {"kwargs": {"unit_type_health": [1]}}, "an entry for each kind"),
        ("smax", {"kwargs": {"scenario": "3m"}}, "env_args.map_name says this"),
        ("overcooked", {"layout": "ring"}, "no Overcooked layout 'ring'.*coord_ring"),
    ],
)
def test_mistakes_are_named(name, settings, message):
    with pytest.raises(MarlError, match=message):
        batch(name, **settings)


def test_a_tensor_is_jaxs_own_memory():
    import jax.numpy as jnp

    array = jnp.arange(6.0)
    assert put_on("cpu", array).data_ptr() == array.unsafe_buffer_pointer()


@pytest.mark.parametrize("more", ["", "env_args.frame_stack=3 env_args.action_repeat=2"])
def test_readings_that_stay_tensors_make_the_same_episodes(more, graphs):  # noqa: F811
    task = f"env=jaxmarl env_args.key=MPE_simple_spread_v3 env_args.time_limit=5 {more}"
    words, played = f"config=vdn {task} backend=compile act_on_gpu=True batch_size_run=3", []
    for env_on_gpu in (False, True):
        with parts_of(f"{words} epsilon_start=0.3 env_on_gpu={env_on_gpu}") as parts:
            collect(parts, 1)
            state = unpack(pack(parts.runner.state_dict()))
        with parts_of(f"{words} epsilon_start=0.3 env_on_gpu={not env_on_gpu}") as parts:
            parts.runner.load_state_dict(state)
            played.append([episode.rows for episode in collect(parts, 6)])
    assert torch.is_tensor(played[0][0]["obs"]) and not counters["graph_break"]
    np.testing.assert_equal(
        [{k: np.asarray(x) for k, x in e.items()} for e in played[0]], played[1]
    )


def test_a_suites_tuned_settings_serve_every_task_of_it():
    assert presets.tuned("smax-27m_vs_30m", "mappo") == presets.tuned("smax", "mappo") != {}
    assert configure("config=ippo env=smax env_args.map_name=3m").values["standardise_observations"]
