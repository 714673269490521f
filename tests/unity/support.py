"""Players for tests. They run in a thread and dial, over real gRPC, as the editor would."""

import json
import logging
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import grpc
import numpy as np
from google.protobuf.json_format import ParseDict

from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import Actions, EnvContext
from marl.unity import match, player
from marl.unity.environment import UnityEnv
from marl.unity.hosting import Appearance
from marl.unity.settings import UnitySettings

# isort: split
# Only importable after marl.unity. These are the package's own classes, not our raw ones.
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalProtoStub

TRACES = Path(__file__).parent / "traces"


def trace(name):
    """Messages recorded from Unity's C# agent runtime, in a scripted scene without the engine."""
    lines = (TRACES / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def vector(*numbers, name="vector"):
    return {"name": name, "shape": [len(numbers)], "float_data": {"data": list(numbers)}}


def agent(agent_id, *observations, group_id=1, **fields):
    observations = list(observations) or [vector(agent_id)]
    return {"id": agent_id, "group_id": group_id, "observations": observations, **fields}


def script(*messages, actions=None, package="4.0.0", protocol="1.5.0"):
    """A whole conversation. Each message is a list of agents, or such lists by behaviour."""
    hello = {"communication_version": protocol, "package_version": package}
    outputs, declared = [{"rl_initialization_output": hello}, {}], set()
    for message in messages:
        rows = dict(message) if isinstance(message, dict) else {"Coop?team=0": message}
        side_channel = rows.pop("side_channel", "")
        brains = [
            {
                "brain_name": name,
                "action_spec": (actions or {}).get(name, {"discrete_branch_sizes": [3]}),
            }
            for name in rows.keys() - declared
        ]
        declared.update(rows)
        infos = {name: {"value": agents} for name, agents in rows.items()}
        outputs.append(
            {
                "rl_output": {"agentInfos": infos, "side_channel": side_channel},
                "rl_initialization_output": {"brain_parameters": brains},
            }
        )
    return [{"header": {"status": 200}, "unity_output": output} for output in outputs]


class Replay:
    """Sends ``messages`` and keeps the replies. Then it quits, or with ``silent`` says no more."""

    def __init__(self, messages, silent=False):
        self.messages = messages + [{"header": {"status": 400}}] * (not silent)
        self.replies = []

    def __call__(self, port):
        options = [("grpc.enable_http_proxy", 0)]
        with (
            grpc.insecure_channel(f"localhost:{port}", options) as channel,
            suppress(grpc.RpcError),
        ):
            stub = UnityToExternalProtoStub(channel)
            for message in self.messages:
                self.replies.append(stub.Exchange(ParseDict(message, UnityMessageProto())))
                if self.replies[-1].header.status != 200:
                    return

    def inputs(self):
        """The trainer's commands: the first reset, then the answer to each message of rows."""
        return [reply.unity_input.rl_input for reply in self.replies[1:]]


def hosting(make, **appearance):
    return lambda port: player.play(make, port, Appearance(**appearance))


@contextmanager
def pressing_play(dial):
    """Calls ``dial(port)`` in a thread whenever a ``UnityEnv`` says that it awaits the editor."""
    threads = []

    def press_play(record):
        threads.append(threading.Thread(target=dial, args=record.args, daemon=True))
        threads[-1].start()
        return False

    logger = logging.getLogger(match.__name__)
    logger.addFilter(press_play)
    try:
        yield
    finally:
        logger.removeFilter(press_play)
        for thread in threads:
            thread.join(30)


@contextmanager
def connected(dial, context=None, **keys):
    settings = UnitySettings(editor=True, port=0, timeout=60, **keys)
    with pressing_play(dial), UnityEnv(settings, context or EnvContext()) as env:
        yield env


def build(folder, source, name="game.x86_64"):
    """An executable that runs Python ``source``, to name in ``env_args.path``."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / name
    root = str(Path(__file__).parents[2])
    path.write_text(f"#!{sys.executable}\nimport sys\nsys.path.append({root!r})\n{source}\n")
    path.chmod(0o755)
    return path


def launcher(folder, *words):
    """A build that is ``marl unity-player with WORDS``."""
    command = ["unity-player", "with", *words]
    return build(folder, f"from marl.cli import main\nsys.exit(main({command} + sys.argv[1:]))")


def first_allowed(env, rows):
    """Each branch's first allowed choice."""
    allowed = rows.view["avail_actions"][rows.n_ended :]
    spec = env.spec.actions
    discrete = np.zeros((*allowed.shape[:2], len(spec.branches)), np.int64)
    for branch, stop in enumerate(np.cumsum(spec.branches)):
        discrete[..., branch] = allowed[..., stop - spec.branches[branch] : stop].argmax(-1)
    return Actions(discrete, np.zeros((*allowed.shape[:2], spec.continuous), np.float32))


@dataclass
class Episode:
    slot: int
    views: list = field(default_factory=list)
    team_return: float = 0.0
    returns: float | np.ndarray = 0.0
    truncated: bool = False
    info: dict = field(default_factory=dict)

    @property
    def steps(self):
        return len(self.views) - 1


def episodes(env, choose=first_allowed, seed=0):
    """Whole episodes as they end, with every report checked against the contract."""
    rows, going = env.reset(EpisodeSeeds(seed)), {}
    while True:
        ends = rows.terminated | rows.truncated
        assert ends.tolist() == [row < rows.n_ended for row in range(len(rows))]
        assert (np.diff(rows.slot[ends]) > 0).all() and (np.diff(rows.slot[~ends]) > 0).all()
        assert rows.slot.max() < env.n_slots and not (rows.terminated & rows.truncated).any()
        assert {name: (a.shape[1:], a.dtype.name) for name, a in rows.view.items()} == (
            env.spec.view_layout()
        )
        for row, slot in enumerate(rows.slot.tolist()):
            assert rows.first[row] == (slot not in going)
            episode = going.setdefault(slot, Episode(slot))
            episode.views.append({name: array[row].copy() for name, array in rows.view.items()})
            episode.team_return += float(rows.team_reward[row])
            episode.returns = episode.returns + rows.rewards[row]
            if ends[row]:
                episode.truncated, episode.info = bool(rows.truncated[row]), dict(rows.info[row])
                yield going.pop(slot)
        rows = env.step(choose(env, rows))
