"""The scenes' rules, and that a trainer sees through the player what it would see directly."""

from itertools import islice

import numpy as np
import pytest

from marl.core.seeding import EpisodeSeeds, derive_seed
from marl.envs.contract import Actions
from marl.envs.random_play import random_actions
from marl.tasks.scenes import dungeon, push, soccer
from marl.tasks.scenes.plane import FORWARD, STAY, Room
from marl.tasks.scenes.sensors import Fan, cast
from marl.unity import wire
from marl.unity.hosting import Appearance, HostedScene
from tests.envs.playing import assert_same_reports, batch, part, play
from tests.unity.support import connected, episodes, hosting

SCENES = {
    "dungeon": ("dungeon", {}),
    "push": ("push", {}),
    "alike": ("soccer", {}),
    "unlike": ("soccer", {"teams": "unlike"}),
}


def make(scene, n_copies=1):
    name, settings = SCENES[scene]
    return batch(name, n_copies, **settings)


def started(scene):
    env = make(scene)
    env.reset(EpisodeSeeds(0))
    return env


def step(env, *choices):
    shape = 1, env.spec.n_agents, -1
    return env.step(Actions(np.reshape(choices, shape), np.zeros((*shape[:2], 0), np.float32)))


def success_rate(env, choose):
    """Of each slot's first episode."""
    rows, firsts = env.reset(EpisodeSeeds(1)), {}
    while len(firsts) < env.n_slots:
        rows = env.step(choose(rows))
        firsts = dict(zip(rows.slot.tolist(), rows.info, strict=False)) | firsts
    return np.mean([info["success"] for info in firsts.values()])


@pytest.mark.parametrize("scene", SCENES)
def test_random_play_nearly_always_fails_and_a_script_nearly_always_succeeds(scene):
    env, rng = make(scene, 24), np.random.default_rng(0)

    def at_random(rows):
        return random_actions(env.spec.actions, rows.view["avail_actions"][rows.n_ended :], rng)

    assert success_rate(env, at_random) < 0.1
    assert success_rate(env, lambda rows: env.scripted()) > 0.9


@pytest.mark.parametrize("scene", SCENES)
def test_a_scene_resumes_exactly_and_draws_itself(scene):
    env, other = make(scene, 2), make(scene, 2)
    rows = play(env, 7)[-1]
    other.restore(env.snapshot())
    assert_same_reports(play(other, 90, seed=1, rows=rows), play(env, 90, seed=1, rows=rows))
    assert env.render(1).std(axis=(0, 1)).min() > 5


def test_rays_read_the_nearest_tag_and_its_distance_and_keep_the_last_three():
    room = Room(10.0, 30.0, np.array([0.5, 0.6, 0.6]), np.array([1, 2, 1]))
    position, present = np.array([[2.0, 3.0], [7.0, 3.0], [9.0, 3.0]]), np.ones(3, bool)
    fan = Fan.of(3, 90, length=20.0, n_tags=3)
    readings = np.zeros(fan.size, np.float32)
    cast(room, fan, position, present, 0, 0.0, readings)
    present[1] = False
    cast(room, fan, position, present, 0, 0.0, readings)
    oldest, before, now = readings.reshape(3, 3, 5)
    wall, nothing = [1, 0, 0, 0, 3 / 20], [0, 0, 0, 1, 1]
    assert not oldest.any()
    np.testing.assert_allclose(before, [wall, [0, 0, 1, 0, (5 - 0.6 - 0.4) / 20], nothing])
    np.testing.assert_allclose(now, [wall, [0, 1, 0, 0, (7 - 0.6 - 0.4) / 20], nothing])


def test_one_agent_dies_for_the_key_and_only_its_holder_opens_the_door():
    env = started("dungeon")
    position = env.arrays.position[0]
    position[0], position[1] = position[dungeon.DOOR], position[dungeon.DRAGON]
    rows = step(env, STAY, STAY, STAY)
    assert rows.view["alive"].tolist() == [[True, False, True]] and not rows.view["obs"][0, 1].any()
    position[2] = position[dungeon.KEY]
    rows = step(env, STAY, STAY, STAY)
    assert rows.view["obs"][0, :, -1].tolist() == [0, 0, 1] and not rows.n_ended
    position[0], position[2] = (7, 7), position[dungeon.DOOR]
    rows = step(env, STAY, STAY, STAY)
    assert (rows.terminated[0], rows.team_reward[0], rows.info) == (True, 1, [{"success": 1}])


def test_an_episode_ends_with_nothing_when_the_dragon_leaves():
    lengths = [e.steps for e in islice(episodes(make("dungeon", 4)), 8) if not e.team_return]
    assert len(lengths) == 8 and 50 < min(lengths) < max(lengths) < 90


@pytest.mark.parametrize("n_pushing", [1, 2, 3])
@pytest.mark.parametrize("block", [3, 4, 6])
def test_a_block_moves_only_under_as_many_agents_as_it_weighs(block, n_pushing):
    env, weight = started("push"), push.WEIGHT[block]
    position, heading, present, *_ = env.arrays
    present[0, 3:] = np.arange(3, 10) == block
    angles = np.radians([0, 45, -45])
    reach = push.ROOM.radius[block] + 0.5
    position[0, block], heading[0] = (8, 8), 0
    position[0, :3] = (8, 8) - reach * np.column_stack([np.cos(angles), np.sin(angles)])
    earned = [step(env, *np.where(np.arange(3) < n_pushing, FORWARD, STAY)) for _ in range(7)]
    expected = (weight if n_pushing >= weight else 0) - 7 * push.HURRY
    assert sum(rows.team_reward[0] for rows in earned) == pytest.approx(expected, abs=1e-6)


def test_the_grid_turns_with_its_agent():
    env = started("push")
    position, heading, present, *_ = env.arrays
    present[0, 3:] = np.arange(3, 10) == 4  # a block for two
    position[0, :3], position[0, 4] = [(8, 4), (1, 1), (15, 1)], (8.0, 9.0)

    def cells(facing, channel):
        heading[0, 0] = facing
        return np.argwhere(env.observe(np.array([0]))["obs_image_0"][0, 0, ..., channel]).tolist()

    ahead, to_the_left = [[4, 9], [4, 10], [5, 9], [5, 10]], [[9, 4], [9, 5], [10, 4], [10, 5]]
    assert cells(np.pi / 2, push.BLOCK) == cells(np.pi / 2, push.BLOCK + 1) == ahead
    assert cells(0, push.BLOCK) == to_the_left and not cells(0, push.BLOCK + 2)
    assert {row for row, column in cells(np.pi / 2, 0) if column == 10} == {14}  # the wall behind


@pytest.mark.parametrize(
    ("scene", "sizes"),
    [
        ("dungeon", {"Dungeon?team=0": (3, [[360], [1]])}),
        ("push", {"Push?team=0": (3, [[6, 20, 20]])}),
        ("alike", {f"Soccer?team={team}": (2, [[264], [72]]) for team in (0, 1)}),
        ("unlike", {"Striker?team=0": (2, [[231], [63]]), "Goalie?team=1": (1, [[738]])}),
    ],
)
def test_a_hosted_scene_has_the_sizes_of_unitys(scene, sizes):
    message = wire.Message()
    output = message.unity_output.rl_output
    HostedScene(make(scene), 0, Appearance()).advance(message.unity_input.rl_input, output)
    sent = {name: agents.value for name, agents in output.agentInfos.items()}
    shapes = {
        n: (len(own), [list(o.shape) for o in own[0].observations]) for n, own in sent.items()
    }
    assert shapes == sizes
    everyone = [agent for own in sent.values() for agent in own]
    assert len({agent.id for agent in everyone}) == len(everyone)
    assert len({agent.group_id for agent in everyone} - {0}) == len(sizes)
    assert (everyone[0].observations[0].compression_type == wire.PNG) == (scene == "push")


@pytest.mark.parametrize("name", ["dungeon", "push"])
def test_through_the_player_a_team_sees_and_earns_the_same(name):
    direct = batch(name, 2)
    theirs = direct.reset(EpisodeSeeds(derive_seed(0, 0)))
    with connected(hosting(part(name).build), num_areas=2) as env:
        assert env.spec == direct.spec
        ours, successes = env.reset(EpisodeSeeds(0)), 0
        while not successes:
            for field, array in theirs.view.items():
                np.testing.assert_array_equal(ours.view[field], array)
            actions = direct.scripted()
            ours, theirs = env.step(actions), direct.step(actions)
            np.testing.assert_allclose(ours.team_reward, theirs.team_reward, atol=1e-5)
            assert list(ours.info) == list(theirs.info)
            successes += sum(info["success"] for info in ours.info)


@pytest.mark.parametrize("teams", ["alike", "unlike"])
def test_both_teams_of_a_hosted_match_play_in_one_world(teams):
    scene = HostedScene(batch("soccer", 1, teams=teams), 0, Appearance())
    home, away = scene.sides
    message = wire.Message()
    while not (home.rows and home.rows.n_ended):
        command, message = message.unity_input.rl_input, wire.Message()
        stats = scene.advance(command, message.unity_output.rl_output)
        np.testing.assert_array_equal(home.env.arrays.position, away.env.arrays.position)
        sent = message.unity_input.rl_input.agent_actions
        for choices in home.env.scripted_choices()[0].tolist():
            sent[home.name].value.add(discrete_actions=choices)
        for _ in range(away.env.spec.n_agents):
            sent[away.name].value.add(discrete_actions=[0, 1, 1])
    assert stats == [("team0_success", 1), ("team1_success", 0)]
    assert (home.rows.team_reward[0], away.rows.team_reward[0]) == (1, -1)


def test_the_goalie_has_the_only_goal():
    env = started("unlike")
    env.arrays.position[0, soccer.BALL], env.arrays.velocity[0] = (0.6, 8), (-0.3, 0)
    assert not step(env, *[0] * 6).n_ended and env.arrays.velocity[0, 0] > 0
