"""Scripted scenes, played over gRPC."""

import base64
import io
import struct
import uuid
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from marl.core.curriculum import Curriculum
from marl.core.errors import EnvError, SettingError
from marl.core.seeding import EpisodeSeeds
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.contract import Actions, EnvContext
from tests.unity.support import (
    Replay,
    agent,
    connected,
    episodes,
    first_allowed,
    script,
    trace,
    vector,
)

STEP, RESET = 0, 1
AVERAGE, MOST_RECENT, SUM = 0, 1, 2
ENGINE, PARAMETERS = "e951342c-4f7e-11ea-b238-784f4387d1f7", "534c891e-810f-11ea-a9d0-822485860400"
STATS = "a1d8f7b7-cec8-50f9-b78b-d3e165a78520"
SEEDS = EpisodeSeeds(0)


def framed(channel, layout, *values):
    body = struct.pack(f"<{layout}", *values)
    return uuid.UUID(channel).bytes_le + struct.pack("<i", len(body)) + body


def with_stats(agents, *stats):
    data = b"".join(framed(STATS, f"i{len(k)}sfi", len(k), k, v, how) for k, v, how in stats)
    return {"Coop?team=0": agents, "side_channel": base64.b64encode(data).decode()}


def first_rows(*messages, actions=None, package="4.0.0", **keys):
    with connected(Replay(script(*messages, actions=actions, package=package)), **keys) as env:
        return env.spec, env.reset(SEEDS)


def choices(command, behaviour):
    return [list(action.discrete_actions) for action in command.agent_actions[behaviour].value]


def test_the_handshake_and_engine_settings():
    replay = Replay(trace("end_on_decision"))
    keys = {"learning_time_scale": 30, "test_time_scale": 2, "width": 640, "height": 480}
    with connected(replay, num_areas=12, quality_level=3, **keys) as env:
        rows = env.reset(SEEDS)
        for testing in (True, False):
            env.set_testing(testing)
            rows = env.step(first_allowed(env, rows))
    assert replay.replies[0].unity_input.rl_initialization_input.num_areas == 12
    assert replay.replies[-1].header.status == 400
    start, test, train = replay.inputs()[:3]
    assert [start.command, test.command, train.command] == [RESET, STEP, STEP]
    for setting in [
        ("iii", 0, 640, 480),
        ("ii", 1, 3),
        ("if", 2, 30),
        ("ii", 3, -1),
        ("ii", 4, 60),
    ]:
        assert framed(ENGINE, *setting) in start.side_channel
    assert test.side_channel == framed(ENGINE, "if", 2, 2)
    assert train.side_channel == framed(ENGINE, "if", 2, 30)


def test_later_resets_leave_the_scene_alone_and_say_which_episodes_start():
    replay = Replay(trace("two_areas"))
    with connected(replay) as env:
        rows = env.reset(SEEDS)
        for _ in range(2):
            rows = env.step(first_allowed(env, rows))
        again = env.reset(SEEDS)
        assert (again.slot.tolist(), again.first.tolist(), again.n_ended) == ([0, 1], [1, 0], 0)
        assert env.step(first_allowed(env, again)).terminated.tolist() == [1, 0, 0]
    assert [command.command for command in replay.inputs()[:4]] == [RESET, STEP, STEP, STEP]


def test_parameters_set_before_the_first_reset_govern_the_first_episode():
    replay = Replay(script(*[[agent(0, vector(n))] for n in range(3)]))
    with connected(replay) as env:
        env.set_parameters({"size": 3})
        rows = env.reset(SEEDS)
        assert rows.first.all() and rows.view["obs"].item() == 1
        env.set_parameters({"size": 4})
        env.step(first_allowed(env, env.reset(SEEDS)))
    assert [(command.command, command.side_channel) for command in replay.inputs()[1:3]] == [
        (RESET, framed(PARAMETERS, "i4sif", 4, b"size", 0, 3)),
        (STEP, framed(PARAMETERS, "i4sif", 4, b"size", 0, 4)),
    ]


def test_samplers_are_sent_once_and_a_lesson_can_reset_the_scene():
    first = {"value": {"uniform": [1, 2], "seed": 7}, "until_t_env": 5, "reset": True}
    second = {"value": {"ranges": [[1, 2], [4, 8]], "seed": 9}}
    curriculum = Curriculum({"size": [first, second], "mass": {"gaussian": [3, 1], "seed": 8}})
    replay = Replay(script(*[[agent(0, vector(n))] for n in range(5)]))
    with connected(replay) as env:
        env.set_parameters(curriculum.values(0))
        rows, starts = env.reset(SEEDS), []
        for t_env in (1, 5, 6):
            curriculum.advance(t_env, [])
            env.set_parameters(curriculum.values(t_env))
            rows = env.step(first_allowed(env, rows))
            starts.append(rows.first.item())
    size = framed(PARAMETERS, "i4siiiff", 4, b"size", 1, 7, 0, 1, 2)
    mass = framed(PARAMETERS, "i4siiiff", 4, b"mass", 1, 8, 1, 3, 1)
    assert [(command.command, command.side_channel) for command in replay.inputs()[1:5]] == [
        (RESET, size + mass),
        (STEP, b""),
        (RESET, framed(PARAMETERS, "i4siiii4f", 4, b"size", 1, 9, 2, 4, 1, 2, 4, 8)),
        (STEP, b""),
    ]
    assert starts == [False, True, False]


def test_a_hard_reset_follows_each_episode():
    ended = [agent(0, vector(1), done=True, group_reward=5), agent(0, vector(2))]
    replay = Replay(script([agent(0)], ended, [agent(0, vector(3), group_reward=9)]))
    with connected(replay, hard_reset=True) as env:
        rows = env.step(first_allowed(env, env.reset(SEEDS)))
    assert rows.view["obs"].ravel().tolist() == [1, 3]
    assert (rows.first.tolist(), rows.team_reward.tolist()) == ([0, 1], [5, 0])
    assert [command.command for command in replay.inputs()[:3]] == [RESET, STEP, RESET]


def test_team_size_keeps_seats_for_latecomers_and_areas_can_appear_late():
    late = [agent(0), agent(1), agent(2, group_id=2)]
    with connected(Replay(script([agent(0)], late)), team_size=2) as env:
        rows = env.reset(SEEDS)
        assert (env.n_slots, rows.view["alive"].tolist()) == (1, [[1, 0]])
        assert rows.view["avail_actions"].tolist() == [[[1, 1, 1], [1, 0, 0]]]
        rows = env.step(first_allowed(env, rows))
        assert (env.n_slots, rows.view["alive"].tolist()) == (2, [[1, 1], [1, 0]])


def test_statistics_go_to_their_episodes():
    def ends(*ids):
        return [agent(n, group_id=n + 1, done=True) for n in ids]

    everyone = [agent(n, group_id=n + 1) for n in range(3)]
    methods = [(b"mean", AVERAGE), (b"last", MOST_RECENT), (b"sum", SUM)]
    messages = script(
        everyone,
        with_stats(ends(2, 0) + everyone, (b"won", 1, AVERAGE), (b"won", 0, AVERAGE)),
        with_stats(everyone, *[(name, v, how) for v in (1, 2) for name, how in methods]),
        with_stats(ends(0, 1) + everyone, *[(name, 9, how) for name, how in methods]),
        ends(1) + everyone,
    )
    with connected(Replay(messages)) as env:
        played = episodes(env)
        stats = [(episode.slot, episode.info) for episode in (next(played) for _ in range(5))]
    shared = {"mean": 4, "last": 9, "sum": 6}
    assert stats == [(0, {"won": 0}), (2, {"won": 1}), (0, shared), (1, shared), (1, {})]


def picture(pixels, **fields):
    joined = io.BytesIO()
    for start in range(0, pixels.shape[2], 3):
        Image.fromarray(pixels[..., start : start + 3]).save(joined, "PNG")
    data = base64.b64encode(joined.getvalue()).decode()
    return {"compression_type": "PNG", "compressed_data": data, **fields}


def test_flat_sensors_are_joined_and_a_named_one_is_the_state():
    table = {"name": "table", "shape": [2, 2], "float_data": {"data": [3, 4, 5, 6]}}
    seen = agent(0, vector(1, 2, name="rays"), vector(7, 8, name="world"), table)
    spec, rows = first_rows([seen], state_sensor="world")
    assert spec == EnvSpec(1, (Sensor("obs", (6,)),), ActionSpec((3,)), (Sensor("state", (2,)),))
    assert rows.view["obs"].tolist() == [[[1, 2, 3, 4, 5, 6]]]
    assert rows.view["state"].tolist() == [[7, 8]]


@pytest.mark.parametrize(
    ("package", "shape", "top_left"),
    [("2.3.0", (2, 3, 4), [0, 1, 2, 3]), ("3.0.0", (3, 4, 2), [0, 12])],
)
def test_the_package_version_decides_the_image_layout(package, shape, top_left):
    image = {"shape": [2, 3, 4], "float_data": {"data": list(range(24))}}
    spec, rows = first_rows([agent(0, image)], package=package)
    assert spec.sensors == (Sensor("obs_image_0", shape, "image"),)
    assert rows.view["obs_image_0"][0, 0, 0, 0].tolist() == top_left


@pytest.mark.parametrize(
    ("planes", "mapping", "expected"),
    [
        (3, [], [20]),  # a grey camera
        (6, [], [10, 20, 30, 40]),  # a grid
        (6, [0, 0, 0, 1, 1, 1], [20, 50]),  # a stacked grey camera
        (6, [0, 1, -1, 2, 3, -1], [10, 20, 40, 50]),  # a stacked grid
    ],
)
def test_png_channels_follow_their_map(planes, mapping, expected):
    pixels = np.tile(np.arange(10, 10 * planes + 1, 10, np.uint8), (2, 5, 1))
    image = picture(pixels, shape=[len(expected), 2, 5], compressed_channel_mapping=mapping)
    decoded = first_rows([agent(0, image)])[1].view["obs_image_0"]
    assert decoded.dtype == np.uint8 and decoded.tolist() == [[[[expected] * 5] * 2]]


def test_joined_behaviours_are_padded_and_get_actions_of_their_own_size():
    image = picture(np.full((1, 2, 3), 9, np.uint8), shape=[3, 1, 2])
    message = {
        "Goalie?team=0": [agent(0, vector(1), image, action_mask=[True, False])],
        "Striker?team=0": [agent(1, vector(2, 3)), agent(2, vector(4, 5))],
    }
    actions = {
        "Goalie?team=0": {"discrete_branch_sizes": [2], "num_continuous_actions": 1},
        "Striker?team=0": {"discrete_branch_sizes": [3, 2]},
    }
    replay = Replay(script(message, message, actions=actions))
    with connected(replay, behaviour="Striker, Goalie") as env:
        assert env.spec.actions == ActionSpec((3, 2), 1)
        view = env.reset(SEEDS).view
        assert view["obs"].tolist() == [[[2, 3, 1, 0], [4, 5, 1, 0], [1, 0, 0, 1]]]
        assert view["obs_image_0"].max(axis=(2, 3, 4)).tolist() == [[0, 0, 9]]
        assert view["avail_actions"].tolist() == [[[1] * 5, [1] * 5, [0, 1, 0, 1, 0]]]
        env.step(Actions(np.array([[[2, 1], [0, 1], [1, 0]]]), np.array([[[0], [0], [0.5]]])))
    command = replay.inputs()[1]
    assert choices(command, "Striker?team=0") == [[2, 1], [0, 1]]
    assert choices(command, "Goalie?team=0") == [[1]]
    assert command.agent_actions["Goalie?team=0"].value[0].continuous_actions == [0.5]
    assert not command.agent_actions["Striker?team=0"].value[0].continuous_actions


def test_a_behaviour_can_appear_late():
    early, late = {"A?team=0": [agent(0)]}, {"B?team=0": [agent(1, vector(7, 8))]}
    assert first_rows(early, early, late, behaviour="B")[1].view["obs"].tolist() == [[[7, 8]]]
    spec, rows = first_rows(early, late, early | late, behaviour="A,B")
    assert spec.n_agents == 2 and rows.first.all() and rows.view["acts"].all()


class SeatPolicy:
    """Stands for a checkpoint: each agent names the seat that it observes."""

    def __init__(self, n_inputs=5):
        self.spec = EnvSpec(3, (Sensor("obs", (n_inputs,)),), ActionSpec((4, 2)))
        self.starts = 0

    def answer(self, rows):
        self.starts += rows.first.sum()
        seats = rows.view["obs"][rows.n_ended :, :, :1].astype(np.int64)
        return Actions(np.concatenate([seats, seats * 0 + 1], -1), np.zeros((len(seats), 3, 0)))


def test_another_team_follows_a_checkpoint():
    policy, replay = SeatPolicy(), Replay(trace("two_teams"))
    context = EnvContext(load_policy={Path("rival"): policy}.__getitem__)
    with connected(replay, context, behaviour="Coop?team=0", others={"Coop": Path("rival")}) as env:
        played = episodes(env)
        assert [next(played).team_return for _ in range(2)] == [110, 110]
    assert policy.starts == 2
    for command in replay.inputs()[1:5]:
        assert choices(command, "Coop?team=1") == [[0, 1], [1, 1], [2, 1]]
        assert choices(command, "Coop?team=0") == [[0, 1]] * 3


def test_a_checkpoint_of_another_shape_is_refused():
    context = EnvContext(load_policy=lambda path: SeatPolicy(n_inputs=6))
    keys = {"behaviour": "Coop?team=0", "others": {"Coop": Path("rival")}}
    with (
        connected(Replay(trace("two_teams")), context, **keys) as env,
        pytest.raises(SettingError, match=r"trained on 3 agents, obs 6.*has 3 agents, obs 5"),
    ):
        next(episodes(env))


@pytest.mark.parametrize(
    ("messages", "keys", "problem"),
    [
        (trace("two_teams"), {}, r"several behaviours: Coop\?team=0, Coop\?team=1"),
        (trace("two_areas"), {"hard_reset": True}, "has 2 areas"),
        (trace("death"), {"state_sensor": "VectorSensor"}, "Did you mean 'VectorSensor_size5'"),
        (script(*[[agent(0)]] * 1001), {"behaviour": "Coup"}, r"'Coup'.*has Coop\?team=0"),
        (script([agent(0)], protocol="1.0.0"), {}, "version 1.0.0 of the ML-Agents protocol"),
        (script([agent(0)], actions={"Coop?team=0": {}}), {}, "have no actions"),
        (script([{"id": 0}]), {}, "observe nothing"),
        (script([agent(4, vector(0, "NaN", name="eye"))]), {}, r"'eye'.*NaN.*agent 4.*\[1\]"),
        (script([agent(0)], [agent(0, reward="NaN")]), {}, "reward is NaN"),
        (script([agent(0)], [agent(0, vector(1, 2))]), {}, "an agent sent 2 numbers"),
        (script([agent(0)], [agent(0, vector(1), vector(2))]), {}, "the same sensors"),
        (script([agent(0, action_mask=[True])]), {}, "does not have 3 entries"),
        (script([agent(0, {"shape": [3, 2, 2], "compression_type": "PNG"})]), {}, "can't be read"),
        (script([agent(0)]), {}, "left Play mode"),
    ],
)
def test_each_fault_is_named(messages, keys, problem):
    with (
        pytest.raises((EnvError, SettingError), match=problem),
        connected(Replay(messages), **keys) as env,
    ):
        next(episodes(env))


def test_a_silent_scene_suggests_a_decision_requester():
    with connected(Replay(script([agent(0)]), silent=True)) as env:
        env.scenes[0].link.timeout = 0.2
        with pytest.raises(EnvError, match=r"no decision within 0\.2 s.*DecisionRequester"):
            next(episodes(env))


def test_one_policy_on_both_sides_is_warned_of_and_opponents_are_no_team(caplog):
    sides = {"Coop?team=0": [agent(0)], "Coop?team=1": [agent(1, group_id=2)]}
    assert len(first_rows(sides, behaviour="Coop")[1]) == 2
    assert "Coop?team=0 and Coop?team=1 have different team ids" in caplog.text
    ungrouped = {name: [agent(n, group_id=0)] for n, name in enumerate(sides)}
    with pytest.raises(SettingError, match="one team of the opponents"):
        first_rows(ungrouped, behaviour="Coop", ungrouped="team")
