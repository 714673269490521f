"""Whatever a player sends over gRPC gives rows that keep the contract, or a MarlError."""

import base64
import struct
import uuid
from contextlib import suppress

import grpc
import numpy as np
import pytest
from google.protobuf.json_format import ParseDict, ParseError
from hypothesis import assume, example, given
from hypothesis import strategies as st

from marl.core.errors import EnvError, MarlError
from marl.envs.contract import Actions
from marl.unity import png, wire
from marl.unity.channels import Channels
from tests.properties import damaged, mutated, seeded, within
from tests.unity.support import (
    UnityMessageProto,
    agent,
    connected,
    episodes,
    first_allowed,
    script,
    vector,
)

STATS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
ENGINE = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
TEAM, RIVALS = "Coop?team=0", "Rival?team=1"
ODD_VALUES = [0, 1, -1, 2, 7, 2**31 - 1, -(2**31), 3e38, "NaN", "", "9" * 5000, [], [0], {}]


class Player:
    """Sends any bytes, and keeps the replies."""

    def __init__(self, messages):
        self.messages, self.replies = [*messages, b""], []

    def __call__(self, port):
        options = [("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(f"127.0.0.1:{port}", options) as line, suppress(grpc.RpcError):
            exchange = line.unary_unary(f"/{wire.SERVICE}/{wire.METHOD}")
            for message in self.messages:
                self.replies.append(UnityMessageProto.FromString(exchange(message)))
                if self.replies[-1].header.status != wire.OK:
                    return


def serialised(messages):
    return [ParseDict(message, UnityMessageProto()).SerializeToString() for message in messages]


def framed(body, channel=STATS):
    return channel.bytes_le + struct.pack("<i", len(body)) + body


def stat(name, value, how=0):
    return struct.pack(f"<i{len(name)}sfi", len(name), name, value, how)


def rich_scene():
    picture = base64.b64encode(png.encode(np.full((2, 2, 2), 9, np.uint8))).decode()
    grid = {
        "name": "grid",
        "shape": [2, 2, 2],
        "compression_type": 1,
        "compressed_data": picture,
        "compressed_channel_mapping": [0, 1, -1],
    }
    crowd = {"shape": [1, 2], "dimension_properties": [4, 1], "float_data": {"data": [1, 2]}}

    def message(**flags):
        own = agent(0, grid, crowd, vector(1), action_mask=[False, True, False], reward=1, **flags)
        stats = base64.b64encode(framed(stat(b"won", 1))).decode()
        return {TEAM: [own], RIVALS: [agent(1, group_id=2, **flags)], "side_channel": stats}

    both = {"discrete_branch_sizes": [2, 1], "num_continuous_actions": 1}
    messages = script(message(), message(done=True), actions={TEAM: both, RIVALS: both})
    messages[2]["unity_output"]["rl_initialization_output"]["brain_parameters"].sort(key=str)
    return messages


def play(messages, choose=first_allowed, **keys):
    """The episodes, the error that ended them, and the replies."""
    player, played = Player(messages), []
    with pytest.raises(MarlError) as caught, connected(player, behaviour="Coop", **keys) as env:
        played.extend(episodes(env, choose))
    for episode in played:
        assert all(np.isfinite(array).all() for view in episode.views for array in view.values())
    return played, str(caught.value), player.replies


def test_the_scene_that_is_damaged_below_is_sound():
    (episode,), error, _ = play(serialised(rich_scene()))
    assert episode.info == {"won": 1} and "closed the connection" in error


@seeded(25)
@given(st.data())
def test_a_message_with_a_wrong_field(data):
    try:
        messages = serialised(mutated(data.draw, rich_scene(), ODD_VALUES))
    except (ParseError, TypeError):  # protobuf can't send it
        assume(False)
    with within(2**24):
        play(messages)


@seeded(15)
@given(st.data(), st.sampled_from([0, 2, 2, 2, 3]))
def test_a_message_with_wrong_bytes(data, index):
    messages = serialised(rich_scene())
    messages[index] = damaged(data.draw, messages[index])
    with within(2**24):
        play(messages)


rows = st.builds(
    lambda number, group, ending: agent(
        number, group_id=group, done=ending > 2, max_step_reached=ending == 4, group_reward=1
    ),
    st.integers(0, 4),
    st.integers(0, 2),
    st.integers(0, 4),
)
plausible = st.lists(rows, max_size=5, unique_by=lambda row: (row["id"], row["done"]))


@seeded(25)
@given(
    st.lists(st.one_of(plausible, plausible, st.lists(rows, max_size=3)), min_size=3, max_size=8),
    st.sampled_from(["independent", "team"]),
)
def test_agents_that_come_and_go_at_will_each_get_their_own_action(messages, ungrouped):
    def own_number(env, rows):
        numbers = rows.view["obs"][rows.n_ended :].astype(np.int64)
        return Actions(numbers, np.zeros((*numbers.shape[:2], 0), np.float32))

    messages = [[agent(0)], *messages]  # or the trainer would look for the team, at random
    sent = serialised(script(*messages, actions={TEAM: {"discrete_branch_sizes": [5]}}))
    _, error, replies = play(sent, own_number, team_size=5, ungrouped=ungrouped)
    assert "closed the connection" in error or "twice" in error
    for message, reply in zip(messages, replies[2:], strict=False):
        if reply.header.status == wire.OK:
            actions = reply.unity_input.rl_input.agent_actions[TEAM].value
            deciding = [[row["id"]] for row in message if not row.get("done")]
            assert [action.discrete_actions for action in actions] == deciding


def with_actions(**action_spec):
    return script([agent(0)], actions={TEAM: action_spec})


@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        (script([agent(0), agent(0)]), "Agent 0 asked twice"),
        (script([agent(0, {**vector(1, 2), "shape": [-1, -2]})]), "impossible shape"),
        (script([agent(0, {"shape": [3, 2**15, 2**15], "compression_type": 1})]), "impossible"),
        (script([agent(0, {"shape": [0, 2**31 - 1], "dimension_properties": [4, 1]})]), "imposs"),
        (script([agent(0, {"shape": [3, 0, 4]})]), "impossible shape"),
        (with_actions(discrete_branch_sizes=[3, 0]), "impossible actions"),
        (with_actions(discrete_branch_sizes=[2**31 - 1]), "impossible actions"),
        (with_actions(num_continuous_actions=-1), "impossible actions"),
        (script([agent(0)], protocol="1." + "9" * 5000), "speaks version"),
    ],
)
def test_what_no_scene_can_mean_is_named(messages, problem):
    assert problem in play(serialised(messages))[1]


def test_two_sensors_cannot_both_be_the_state():
    twins = agent(0, vector(1), vector(2, name="world"), vector(3, name="world"))
    assert "several sensors" in play(serialised(script([twins])), state_sensor="world")[1]


@seeded(20)
@example([np.inf, -np.inf], 0)
@given(st.lists(st.floats(width=32), min_size=2, max_size=4), st.integers(0, 3))
def test_any_statistics_are_aggregated(values, how):
    channels = Channels()
    channels.read(b"".join(framed(stat(b"x", value, how)) for value in values))
    expected = {1: values[-1], 2: sum(values)}.get(how, sum(values) / len(values))
    assert channels.claim_stats(1) == [{"x": pytest.approx(expected, nan_ok=True)}]


@seeded(40)
@given(st.data(), st.sampled_from([STATS, STATS, STATS, ENGINE]))
def test_a_side_channel_message_is_read_whole_or_refused(data, channel):
    body, channels = damaged(data.draw, stat(b"won", 1)), Channels()
    try:
        channels.read(framed(body, channel))
    except EnvError:
        return
    ((name, value),) = channels.claim_stats(1)[0].items()
    length, text, number, _ = struct.unpack_from(f"<i{len(name)}sfi", body)
    assert (length, text.decode()) == (len(name), name)
    assert value == pytest.approx(number, nan_ok=True)
