"""Our player, heard by the stock decoder of mlagents-envs, by Unity's traces and by our trainer."""

from itertools import islice

import numpy as np
import psutil
import pytest

from marl.core.errors import EnvError
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.batched import Batched
from marl.envs.contract import Actions, EnvContext
from marl.unity import player, wire
from marl.unity.hosting import Appearance, HostedScene
from marl.unity.server import Server
from tests.envs.playing import batch
from tests.unity.scenes import Noise, Ticks, copies
from tests.unity.support import (
    ParseDict,
    UnityMessageProto,
    connected,
    episodes,
    hosting,
    trace,
)

EVERY_KIND = EnvSpec(
    2,
    (
        Sensor("obs", (4,)),
        Sensor("obs_entities_0", (3, 2), "entities"),
        Sensor("obs_image_0", (5, 4, 7), "image", "uint8"),
    ),
    ActionSpec((3, 2), 2),
    (Sensor("state", (6,)),),
)


def sent(env, n_messages, **appearance):
    """The agents' rows of each message, parsed by the package's own classes."""
    scene = HostedScene(env, 0, Appearance(**appearance))
    for _ in range(n_messages):
        message = wire.Message()
        scene.advance(message.unity_input.rl_input, message.unity_output.rl_output)
        parsed = UnityMessageProto.FromString(message.SerializeToString())
        yield parsed.unity_output.rl_output.agentInfos[scene.name].value


@pytest.mark.parametrize(
    ("name", "areas"),
    [
        ("end_on_decision", [Ticks(15)]),
        ("interrupted", [Ticks(10, cut=True)]),
        ("death", [Ticks(15, death=7)]),
        ("two_areas", [Ticks(10), Ticks(15)]),
    ],
)
def test_a_like_scene_sends_what_unity_sent(name, areas):
    def facts(agents):
        return [
            (
                *(a.id, a.group_id, a.done, a.max_step_reached, a.reward, a.group_reward),
                list(a.action_mask),
                a.done or a.observations[0].float_data.data[:2],  # our dead read zero
            )
            for a in agents
        ]

    recorded = [ParseDict(message, UnityMessageProto()) for message in trace(name)[2:]]
    ours = sent(Batched(iter(areas).__next__, len(areas)), len(recorded))
    assert list(map(facts, ours)) == [
        facts(message.unity_output.rl_output.agentInfos["Coop?team=0"].value)
        for message in recorded
    ]


@pytest.mark.parametrize("compress", [False, True])
def test_the_stock_decoder_reads_our_sensors(compress):
    from mlagents_envs.rpc_utils import _observation_to_np_array

    shown = []
    env = Batched(lambda: Noise(EVERY_KIND, shown, []), 1)
    (agents,) = sent(env, 1, package_version="2.2.1", compress=compress)
    flat, entities, image = agents[1].observations
    assert flat.float_data.data == shown[0]["obs"][1].tolist()
    assert (entities.shape, entities.dimension_properties) == ([3, 2], [4, 1])
    np.testing.assert_allclose(
        _observation_to_np_array(image), shown[0]["obs_image_0"][1] / 255, 1e-6
    )


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("package", ["2.2.1-exp.1", "3.0.0-exp.1"])
def test_every_kind_of_sensor_and_action_makes_the_round_trip(package, compress):
    shown, received, chosen = [], [], []
    rng = np.random.default_rng(0)

    def choose(env, rows):
        numbers = rng.uniform(-1, 1, (1, 2, 2)).astype(np.float32)
        chosen.append(Actions(rng.integers((3, 2), size=(1, 2, 2)), numbers))
        return chosen[-1]

    make = copies(Noise, EVERY_KIND, shown, received)
    dial = hosting(make, package_version=package, compress=compress, state_sensor="World")
    with connected(dial, state_sensor="World") as env:
        assert env.spec.sensors[2].dtype == ("uint8" if compress else "float32")
        assert env.spec.sensors[:2] == EVERY_KIND.sensors[:2] and env.spec.state == EVERY_KIND.state
        episode = next(episodes(env, choose))
    assert (episode.team_return, episode.returns.tolist()) == (30, [3, 6])
    for view, truth in zip(episode.views, shown[:4], strict=True):
        for name, reading in truth.items():
            scale = 255 if name == "obs_image_0" and not compress else 1
            np.testing.assert_allclose(view[name] * scale, reading, 1e-6)
    for got, wanted in zip(received, chosen, strict=True):
        np.testing.assert_array_equal(got.discrete, wanted.discrete[0])
        np.testing.assert_array_equal(got.continuous, wanted.continuous[0])


def test_copies_of_a_one_agent_task_are_agents_in_no_group():
    spec = EnvSpec(1, (Sensor("obs", (2,)),), ActionSpec(continuous=1))
    make = copies(Noise, spec, [], [])
    second = list(sent(make(EnvContext(3)), 2))[1]
    assert [(a.group_id, a.reward, a.group_reward) for a in second] == [(0, 11, 0)] * 3
    with connected(hosting(make), num_areas=3) as env:
        assert (env.spec, env.n_slots) == (spec, 3)
        assert [e.returns.tolist() for e in islice(episodes(env), 6)] == [[33]] * 6
    with connected(hosting(make), num_areas=3, ungrouped="team") as env:
        assert (env.spec.n_agents, env.n_slots) == (3, 1)
        assert next(episodes(env)).returns.tolist() == [33] * 3


def test_messages_may_pass_four_megabytes():
    spec = EnvSpec(2, (Sensor("obs", (600_000,)),), ActionSpec((2,)))
    with connected(hosting(copies(Noise, spec, [], []))) as env:
        assert next(episodes(env)).steps == 3


def test_parameters_reach_the_hosted_environment():
    heard = []

    class Listening(Batched):
        def set_parameters(self, parameters):
            heard.append(parameters)

    with connected(hosting(lambda context: Listening(lambda: Ticks(10), 1))) as env:
        env.set_parameters({"gravity": 1.5})
        next(episodes(env))
    assert heard == [{"gravity": 1.5}]


@pytest.mark.parametrize("actions", [[[0, 0]] * 2, [[0]] * 3, [[4, 0]] * 3, [[-1, 0]] * 3])
def test_actions_that_do_not_fit_are_refused(actions):
    scene, message = HostedScene(Batched(lambda: Ticks(10), 1), 0, Appearance()), wire.Message()
    command = message.unity_input.rl_input
    scene.advance(command, message.unity_output.rl_output)
    for choices in actions:
        command.agent_actions[scene.name].value.add(discrete_actions=choices)
    with pytest.raises(EnvError, match="The trainer"):
        scene.advance(command, message.unity_output.rl_output)


def test_a_player_with_no_trainer_says_so():
    server = Server()
    server.hang_up()
    player.play(copies(Ticks, 10), server.port, Appearance())  # a goodbye is no error
    server.close()
    with pytest.raises(EnvError, match=f"No trainer listens on port {server.port}"):
        player.play(copies(Ticks, 10), server.port, Appearance())


def test_a_player_keeps_nothing_of_what_it_has_sent():
    messages = sent(batch("push", 8), 1000)
    next(islice(messages, 200, None))
    before = psutil.Process().memory_info().rss
    n_bytes = sum(agent.ByteSize() for agents in messages for agent in agents)
    assert psutil.Process().memory_info().rss - before < n_bytes / 4
