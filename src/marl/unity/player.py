"""Unity's side of the protocol, played for any ``Environment``. It never imports torch."""

import argparse
import logging
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import grpc
from mlagents_envs.side_channel import IncomingMessage, OutgoingMessage, SideChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager
from mlagents_envs.side_channel.stats_side_channel import StatsAggregationMethod, StatsSideChannel

from marl.core.errors import EnvError, MarlError, SettingError
from marl.core.paths import writing
from marl.envs.contract import EnvContext, Environment
from marl.unity import wire
from marl.unity.hosting import Appearance, HostedScene

MakeEnv = Callable[[EnvContext], Environment]


class TrainerGone(Exception):
    """The trainer said goodbye, or died."""


class Client:
    """A player's end of the connection."""

    def __init__(self, port: int) -> None:
        self._port, self._connected = port, False
        options = [*wire.ANY_SIZE, ("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]
        self._channel = grpc.insecure_channel(f"127.0.0.1:{port}", options)
        self._call = self._channel.unary_unary(f"/{wire.SERVICE}/{wire.METHOD}")

    def exchange(self, message: Any) -> Any:
        """Send a message and wait, however long, for the trainer's ``UnityInputProto``."""
        message.header.status = wire.OK
        try:
            reply = wire.Message.FromString(self._call(message.SerializeToString()))
        except grpc.RpcError as error:
            if not self._connected:
                raise EnvError(
                    f"No trainer listens on port {self._port}. Start it first."
                ) from error
            raise TrainerGone from error
        self._connected = True
        if reply.header.status != wire.OK or reply.unity_input.rl_input.command == wire.QUIT:
            raise TrainerGone
        return reply.unity_input

    def close(self) -> None:
        self._channel.close()


class _Parameters(SideChannel):
    """Passes the trainer's environment parameters on to ``env``."""

    def __init__(self, env: Environment) -> None:
        super().__init__(EnvironmentParametersChannel().channel_id)
        self._env = env

    def on_message_received(self, message: IncomingMessage) -> None:
        name = message.read_string()
        if message.read_int32() != EnvironmentParametersChannel.EnvironmentDataTypes.FLOAT:
            raise EnvError(f"The parameter '{name}' is a sampler; this player takes only numbers.")
        try:
            self._env.set_parameters({name: message.read_float32()})
        except SettingError as error:
            raise EnvError(
                f"The trainer set the parameter '{name}', but {error.problem}"
            ) from error


def play(make: MakeEnv, port: int, appearance: Appearance, areas: int = 1) -> None:
    """Dial the trainer and host ``make``'s environment, one copy per area, until it leaves."""
    # Engine settings and analytics mean nothing here; the manager would warn of each message.
    logging.getLogger(SideChannelManager.__module__).disabled = True
    hello = {
        "name": "marl",
        "communication_version": wire.API_VERSION,
        "package_version": appearance.package_version,
        "capabilities": wire.CAPABILITIES,
    }
    with suppress(TrainerGone), closing(Client(port)) as trainer:
        greeting = wire.Message(unity_output={"rl_initialization_output": hello})
        welcome = trainer.exchange(greeting).rl_initialization_input
        command = trainer.exchange(wire.Message()).rl_input
        seed = welcome.seed % 2**31
        with make(EnvContext(n_copies=max(1, areas, welcome.num_areas), seed=seed)) as env:
            scene = HostedScene(env, seed, appearance)
            stats = StatsSideChannel()
            channels = SideChannelManager([_Parameters(env), stats])
            message = wire.Message()
            declared = message.unity_output.rl_initialization_output.brain_parameters
            for side in scene.sides:
                declared.add(**side.declaration())
            while True:
                channels.process_side_channel_message(command.side_channel)
                output = message.unity_output.rl_output
                for name, value in scene.advance(command, output):
                    stats.queue_message_to_send(_stat(name, value))
                output.side_channel = bytes(channels.generate_side_channel_messages())
                command, message = trainer.exchange(message).rl_input, wire.Message()


def _stat(name: str, value: float) -> OutgoingMessage:
    message = OutgoingMessage()
    message.write_string(name.encode("ascii", "replace").decode("ascii"))
    message.write_float32(value)
    message.write_int32(StatsAggregationMethod.AVERAGE.value)
    return message


_UNITY_SWITCHES = ("-batchmode", "-nographics")
_UNITY_OPTIONS = ("-screen-width", "-screen-height", "-screen-quality", "-screen-fullscreen")


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Unity's command-line flags, and ours for the scene's ``Appearance``."""
    add, default = parser.add_argument, Appearance()
    add(
        "--mlagents-port",
        type=int,
        default=wire.EDITOR_PORT,
        metavar="N",
        help="the trainer's port (default: %(default)s, as the editor)",
    )
    add("-logFile", "-logfile", dest="log_file", metavar="PATH", help="write all output there")
    add(*_UNITY_SWITCHES, action="store_true", help="accepted, as by a build, and ignored")
    add(*_UNITY_OPTIONS, help=argparse.SUPPRESS)
    add(
        "--behaviour",
        metavar="NAME",
        help="the behaviour's name (default: a scene's own, or else Marl)",
    )
    add(
        "--areas",
        type=int,
        default=1,
        metavar="N",
        help="the areas that the scene holds, unless the trainer asks for more (default: 1)",
    )
    add(
        "--package-version",
        default=default.package_version,
        metavar="X.Y.Z",
        help="the C# package to pose as: images are channel-last before 3.0 (default: %(default)s)",
    )
    add("--png", action="store_true", help="compress images")
    add("--state-sensor", metavar="NAME", help="give every agent the global state as this sensor")


def run(flags: argparse.Namespace, choose: Callable[[], MakeEnv]) -> int:
    """Play as ``add_flags``'s flags say. Returns the exit status.

    The environment is chosen in here so that its errors reach the log: trainers hide the rest.
    """
    appearance = Appearance(flags.behaviour, flags.package_version, flags.png, flags.state_sensor)
    with ExitStack() as stack:
        try:
            if flags.log_file not in (None, "-"):
                with writing(path := Path(flags.log_file)):
                    log = stack.enter_context(path.open("w", buffering=1, encoding="utf-8"))
                stack.enter_context(redirect_stdout(log))
                stack.enter_context(redirect_stderr(log))
            if not wire.version(flags.package_version):
                raise EnvError(f"'{flags.package_version}' is not a version such as 4.0.0.")
            if not 0 < flags.mlagents_port < 2**16:
                raise EnvError("--mlagents-port must be from 1 to 65535.")
            play(choose(), flags.mlagents_port, appearance, flags.areas)
        except MarlError as error:
            print(f"Error: {error}", file=sys.stderr)
            return 1
        except Exception:
            traceback.print_exc()
            return 1
    return 0
