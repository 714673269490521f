import numpy as np
import pytest

from marl.core.errors import SettingError
from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import Actions, EnvContext
from marl.tasks.skirmish import Skirmish, SkirmishSettings
from marl.tasks.skirmish.maps import map_names
from marl.tasks.skirmish.rules import EAST, FIRST_TARGET, NO_OP, NORTH, SOUTH, STOP, WEST
from tests.games.skirmish import teams
from tests.games.skirmish.teams import play, skirmish


def staged(map_name, position=None, health=None):
    env = skirmish(map_name)
    env.reset(EpisodeSeeds(0))
    for array, values in ((env.arrays.position, position), (env.arrays.health, health)):
        if values is not None:
            array[0] = values
    return env


def order(env, *choices):
    return env.step(Actions(np.array(choices)[None, :, None], np.zeros((1, len(choices), 0))))


@pytest.mark.parametrize("map_name", ["3m", "2s3z"])
def test_it_takes_teamwork(map_name):
    assert play(map_name, teams.at_random)[0].mean() < 0.05
    assert play(map_name, teams.nearest)[0].mean() < 0.6
    assert play(map_name, teams.nearest_standing)[0].mean() < 0.6
    won, _, lengths = play(map_name, teams.focus_fire)
    assert won.mean() > 0.98
    assert 15 <= lengths.mean() <= 30


def test_the_maps_grow_harder():
    assert play("3m", teams.any_target)[0].mean() > 0.5
    assert play("2s3z", teams.any_target)[0].mean() < 0.05
    assert play("5m_vs_6m", teams.focus_fire)[0].mean() < 0.05


@pytest.mark.parametrize("map_name", map_names())
def test_every_map_can_be_won_and_a_win_returns_20(map_name):
    team = teams.decoy if map_name == "5m_vs_6m" else teams.focus_fire
    won, returns, _ = play(map_name, team, 200)
    assert won.mean() > (0.03 if team is teams.decoy else 0.95)
    np.testing.assert_allclose(returns[won == 1], 20, atol=1e-4)
    assert (returns[won == 0] <= 14.001).all()


@pytest.mark.parametrize("map_name", ["3m", "2s3z", "8m"])
def test_neither_side_is_favoured(map_name):
    """Agents that copy the enemy's script, from within reach, win as often as they lose."""
    env = skirmish(map_name, 4000)
    env.reset(EpisodeSeeds(0))
    field, n = env.arrays, env.spec.n_agents
    field.position[:, n:, 0] += field.position[:, :1, 0] + 5 - field.position[:, n : n + 1, 0]
    field.position[:, :, 1] = 14 + (field.position[:, :, 1] - 14) / 10  # all within reach
    target = np.tile(np.arange(n), (env.n_slots, 1))
    for _ in range(40):
        env.advance(Actions(FIRST_TARGET + target[..., None], None))
        away = np.linalg.norm(field.position[:, :n, None] - field.position[:, None, n:], axis=-1)
        standing = field.health[:, n:] > 0
        nearest = np.where(standing[:, None], away, np.inf).argmin(-1)
        target = np.where(np.take_along_axis(standing, target, 1), target, nearest)
    wins, losses = field.health[:, :n].any(1).sum(), field.health[:, n:].any(1).sum()
    assert wins + losses > 2000
    assert abs(wins - losses) < 3 * np.sqrt(wins + losses)


def test_what_an_agent_sees_and_may_do():
    position = [(0.5, 14), (3.5, 18), (2, 14), (5, 14), (0.5, 21.2), (20, 14)]
    view = staged("3m", position, health=[45, 9, 0, 22.5, 45, 45]).observe(np.array([0]))
    np.testing.assert_allclose(
        view["obs"][0, 0],
        np.concatenate(
            [
                [1 / 28 - 1, 0, 1],
                [1, 1, 0.5, 0.5, 0, 0.5],  # within reach
                [1, 0, 0.8, 0, 0.8, 1],  # in sight
                [0] * 6,  # out of sight
                [1, 0, 5 / 9, 3 / 9, 4 / 9, 0.2],  # an ally
                [0] * 6,  # dead
            ]
        ),
        atol=1e-6,
    )
    allowed = [row.nonzero()[0].tolist() for row in view["avail_actions"][0]]
    assert allowed[0] == [STOP, NORTH, SOUTH, EAST, FIRST_TARGET]
    assert allowed[2] == [NO_OP]
    assert view["alive"].tolist() == [[True, True, False]]
    assert not view["obs"][0, 2].any()
    state = view["state"].reshape(6, 3)
    np.testing.assert_allclose(state[[2, 5]], [(0, 0, 0), (3 / 7, 0, 1)], atol=1e-6)


@pytest.mark.parametrize("map_name", map_names())
def test_the_entity_view_has_the_same_readings_and_its_rows_are_the_targets(map_name):
    flat, listed = (Skirmish(SkirmishSettings(map_name, entities=e), EnvContext(4)) for e in (0, 1))
    for env in (flat, listed):
        env.reset(EpisodeSeeds(0))
        env.arrays.position[:] = 8 + 12 * np.random.default_rng(0).random(env.arrays.position.shape)
        env.arrays.health[:, [1, -2]] = 0
    expected, view = (env.observe(np.arange(4)) for env in (flat, listed))
    layout = {name: (x.shape[1:], x.dtype.name) for name, x in view.items()}
    assert layout == listed.spec.view_layout() and listed.spec.actions.targets == "obs_enemies"
    own, enemies, allies = (view[name] for name in ("obs", "obs_enemies", "obs_allies"))
    can_be_targeted = enemies[..., 1] == 1
    assert can_be_targeted.any()
    assert (can_be_targeted == view["avail_actions"][..., FIRST_TARGET:]).all()
    for agent in range(n := flat.spec.n_agents):
        lists = enemies[:, agent], allies[:, agent, : n - 1]
        if flat.roster.heals[agent]:
            lists = allies[:, agent], np.delete(enemies[:, agent], agent, 1)
        joined = np.concatenate([own[:, agent], *(rows.reshape(4, -1) for rows in lists)], 1)
        assert (joined == expected["obs"][:, agent]).all()


def test_moves_and_forbidden_actions():
    env = staged("8m")
    before = env.arrays.position[0, :8].copy()
    order(env, NORTH, SOUTH, EAST, WEST, NO_OP, FIRST_TARGET, 10**9, -1)
    moved = env.arrays.position[0, :8] - before
    np.testing.assert_allclose(moved, [(0, 1), (0, -1), (1, 0), (-1, 0)] + [(0, 0)] * 4, atol=1e-9)
    assert (env.arrays.health == 45).all()


def test_blows_land_together_and_a_draw_is_no_win():
    env = staged("3m", [(14, 14)] * 6, health=[1, 0, 0, 1, 0, 0])
    rows = order(env, FIRST_TARGET, NO_OP, NO_OP)
    assert rows.terminated[0] and not rows.view["alive"][0].any()
    assert rows.info == [{"battle_won": 0}]
    assert rows.team_reward[0] == pytest.approx(10 / 135 + 4 / 3)


def test_a_medic_heals_and_falls_with_the_last_fighter():
    health = [10, 44] + [0] * 7 + [80] + [45] + [0] * 8 + [80]
    env = staged("MMM", [(1, 1)] * 10 + [(27, 27)] * 10, health)
    rows = order(env, STOP, STOP, *[NO_OP] * 7, FIRST_TARGET)
    assert rows.view["avail_actions"][0, 9, FIRST_TARGET:].nonzero()[0].tolist() == [0, 1]
    assert 13.2 <= env.arrays.health[0, 0] <= 14.8
    order(env, STOP, STOP, *[NO_OP] * 7, FIRST_TARGET + 1)
    assert env.arrays.health[0, 1] == 45
    env.arrays.health[0, :2] = 0
    assert order(env, *[NO_OP] * 9, STOP).terminated[0]


def test_the_time_limit_is_a_truncation():
    env = staged("3m")
    env.arrays.steps[:] = 58
    assert not order(env, STOP, STOP, STOP).n_ended
    rows = order(env, STOP, STOP, STOP)
    assert rows.truncated[0] and rows.view["acts"][0].all()
    assert rows.info == [{"battle_won": 0}]


def test_an_unknown_map_is_refused():
    with pytest.raises(SettingError, match="Did you mean 'MMM'"):
        SkirmishSettings("mmm")
    assert SkirmishSettings().task() == "skirmish-3m"
