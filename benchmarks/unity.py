"""Exchanges a second of the Unity client, with 36 agents that each send 200 floats.

Time is wall time around ``Environment.step``, so it includes transport, decoding, seating and
writing the actions. The player is a second process that replays messages serialised beforehand and
doesn't read the replies: 12 teams of 3, whose episodes end every 100 decisions.

    python benchmarks/unity.py

Given ``--mlagents-port``, this file is that player, for any ML-Agents client to launch or accept.
"""

import argparse
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from bare_grpc import BareCaller

from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import Actions, EnvContext
from marl.unity import wire
from marl.unity.environment import UnityEnv
from marl.unity.settings import UnitySettings

TEAMS, TEAM_SIZE, FLOATS, CHOICES = 12, 3, 200, 7
EPISODE_LENGTH = 100
BEHAVIOUR = "Replay?team=0"
WARM_UP_SECONDS = 0.5


def message(**output: Any) -> Any:
    return wire.Message(header={"status": wire.OK}, unity_output=output)


def decisions(rng: np.random.Generator, after_ending: bool = False) -> Any:
    """A row for each agent. As in Unity, an episode's last rows travel with the next's first."""
    result = message()
    rows = result.unity_output.rl_output.agentInfos[BEHAVIOUR].value
    for done in (True, False) if after_ending else (False,):
        for agent in range(TEAMS * TEAM_SIZE):
            row = rows.add(
                id=agent, group_id=1 + agent // TEAM_SIZE, done=done, reward=-0.01, group_reward=0.1
            )
            floats = {"data": rng.random(FLOATS).astype("<f4").tobytes()}
            row.observations.add(
                name="VectorSensor", shape=[FLOATS], dimension_properties=[1], float_data=floats
            )
    return result


def script() -> Iterator[bytes]:
    """All that the player says: the handshake, then one episode again and again."""
    rng = np.random.default_rng(0)
    hello = {
        "communication_version": wire.API_VERSION,
        "package_version": "4.0.0",
        "capabilities": wire.CAPABILITIES,
    }
    first = decisions(rng)
    first.unity_output.rl_initialization_output.brain_parameters.add(
        brain_name=BEHAVIOUR,
        is_training=True,
        action_spec={"num_discrete_actions": 1, "discrete_branch_sizes": [CHOICES]},
    )
    episode = [decisions(rng, step == EPISODE_LENGTH) for step in range(1, EPISODE_LENGTH + 1)]
    serialised = [step.SerializeToString() for step in episode]
    for opening in (message(rl_initialization_output=hello), message(), first):
        yield opening.SerializeToString()
    yield from cycle(serialised)


def play(port: int) -> None:
    goodbye = wire.Message(header={"status": wire.CLOSED}).SerializeToString()
    with socket.create_connection(("127.0.0.1", port)) as connection, suppress(ConnectionError):
        caller = BareCaller(connection, f"/{wire.SERVICE}/{wire.METHOD}")
        for request in script():
            if caller.call(request) == goodbye:
                return


def exchanges_a_second(env: UnityEnv, seconds: float) -> float:
    discrete = np.random.default_rng(0).integers(CHOICES, size=(TEAMS, TEAM_SIZE, 1))
    actions = Actions(discrete, np.zeros((TEAMS, TEAM_SIZE, 0), np.float32))
    exchanges, start = 0, perf_counter()
    while (spent := perf_counter() - start) < seconds:
        env.step(actions)
        exchanges += 1
    return exchanges / spent


def measure(seconds: float) -> None:
    settings = UnitySettings(path=Path(sys.executable), args=(__file__,))
    with UnityEnv(settings, EnvContext(1)) as env:
        shape = env.reset(EpisodeSeeds(0)).view["obs"].shape
        exchanges_a_second(env, WARM_UP_SECONDS)
        rate = exchanges_a_second(env, seconds)
    print(f"Exchanges a second, {shape[0] * shape[1]} agents x {shape[2]} floats:\n{rate:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--seconds", type=float, default=10, help="how long to measure")
    parser.add_argument("--mlagents-port", type=int, help="be the player, and dial this port")
    flags, unknown = parser.parse_known_args()
    if flags.mlagents_port is not None:  # like a build, it ignores flags that it doesn't know
        play(flags.mlagents_port)
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    elif flags.seconds <= 0:
        parser.error("--seconds must be above 0")
    else:
        measure(flags.seconds)


if __name__ == "__main__":
    main()
