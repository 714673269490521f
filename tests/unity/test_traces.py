"""Recordings of Unity's C# runtime, replayed over gRPC.

The scene has 3 agents an area, who decide every 5 ticks and earn a group reward of 1 a tick and
100 at the end. An observation starts with the agent's true seat.
"""

import numpy as np
import pytest

from marl.core.errors import EnvError
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.contract import Actions
from tests.unity.support import Replay, connected, episodes, first_allowed, trace


def read(name, choose=first_allowed, **keys):
    replay, played = Replay(trace(name)), []
    with connected(replay, **keys) as env, pytest.raises(EnvError, match="closed the connection"):
        assert env.spec == EnvSpec(3, (Sensor("obs", (5,)),), ActionSpec((4, 2)))
        played.extend(episodes(env, choose))
    for episode in played:
        assert episode.steps > 0
        for view in episode.views:
            alive = view["alive"]
            assert view["obs"][alive, 0].tolist() == alive.nonzero()[0].tolist()
            assert not view["obs"][~alive].any()
            assert (view["avail_actions"][alive] == [1, 0, 1, 1, 0, 1]).all()
    return played, replay


def masks(episode, name):
    return ["".join(str(int(flag)) for flag in view[name]) for view in episode.views]


@pytest.mark.parametrize(
    ("name", "returns", "steps", "truncated"),
    [
        ("end_on_decision", [115] * 8, [3] * 8, False),
        (
            "end_between_decisions",
            [112, 109, 111, 108, 110, 112, 109],
            [3, 2, 3, 2, 2, 3, 2],
            False,
        ),
        ("interrupted", [110] * 12, [2] * 12, True),
        ("death", [115] * 6, [3] * 6, False),
        ("death_revived_off_cycle", [117] * 4, [4, 4, 5, 4], False),
        ("respawn", [120] * 4, [5] * 4, False),
        ("death_on_last_tick", [107, 104, 106, 103, 105], [2, 1, 2, 1, 1], False),
        ("end_before_first_decision", [103], [1], False),
        ("agent_max_step", [6, 3, 5, 2, 4], [2, 1, 2, 1, 1], True),
    ],
)
def test_each_trace_gives_its_reading(name, returns, steps, truncated):
    played = read(name)[0][: len(returns)]
    assert [episode.team_return for episode in played] == returns
    assert [episode.steps for episode in played] == steps
    assert {episode.truncated for episode in played} == {truncated}


def test_the_dead_stay_out_and_a_new_id_takes_their_seat():
    for episode in read("death")[0]:
        assert masks(episode, "alive") == masks(episode, "acts") == ["111", "111", "011", "011"]
        assert episode.views[-1]["obs"][1:, 1].tolist() == [15, 15]  # the real last observation


def test_an_agent_revived_off_cycle_opens_the_next_episode():
    second = read("death_revived_off_cycle")[0][1]
    assert masks(second, "acts") == ["100", "111", "011", "011", "011"]


def test_teammates_wait_while_a_respawned_agent_decides():
    episode = read("respawn")[0][0]
    assert masks(episode, "alive") == ["111", "011", "111", "111", "111", "111"]
    assert masks(episode, "acts") == ["111", "011", "100", "111", "111", "111"]
    assert episode.views[2]["obs"][:, 1].tolist() == [7, 5, 5]


def test_areas_are_slots():
    played = read("two_areas")[0]
    assert {(e.slot, e.team_return, e.steps) for e in played} == {(0, 110, 2), (1, 115, 3)}


@pytest.mark.parametrize("team", [0, 1])
def test_either_team_trains_while_the_other_acts_at_random_within_its_mask(team):
    played, replay = read("two_teams", behaviour=f"Coop?team={team}")
    assert [episode.team_return for episode in played] == [110] * 12
    other = [
        tuple(action.discrete_actions)
        for command in replay.inputs()[1:-1]
        for action in command.agent_actions[f"Coop?team={1 - team}"].value
    ]
    assert len(other) == 3 * 25 and set(other) == {(0, 1), (2, 1), (3, 1)}


def test_a_bare_name_trains_both_teams_with_one_policy():
    played = read("two_teams", behaviour="Coop")[0]
    assert {(episode.slot, episode.team_return) for episode in played} == {(0, 110), (1, 110)}


@pytest.mark.parametrize("name", ["death", "respawn", "death_revived_off_cycle", "two_areas"])
def test_each_agent_gets_its_own_action(name):
    def slot_and_seat(env, rows):
        slots = rows.slot[rows.n_ended :, None]
        discrete = np.stack(np.broadcast_arrays(np.arange(3), slots), axis=-1)
        return Actions(discrete, np.zeros((len(slots), 3, 0), np.float32))

    replay = read(name, slot_and_seat)[1]
    for message, command in zip(trace(name)[2:], replay.inputs()[1:-1], strict=True):
        agents = message["unity_output"]["rl_output"]["agentInfos"]["Coop?team=0"]["value"]
        assert [a.discrete_actions for a in command.agent_actions["Coop?team=0"].value] == [
            [agent["observations"][0]["float_data"]["data"][0], agent["group_id"] - 1]
            for agent in agents
            if not agent.get("done")
        ]
