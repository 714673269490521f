"""The conversation with one player: handshake, exchanges, and what went wrong."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mlagents_envs
from google.protobuf.message import DecodeError

from marl.core.errors import EnvError
from marl.unity import wire
from marl.unity.process import PlayerProcess
from marl.unity.server import Server

_POLL = 0.1  # seconds between looks at the process; short waits also let Ctrl-C in on Windows
_GRACE = 3.0  # seconds for a player to quit by itself


class Link:
    """Starts ``command`` and serves it. With no command, it waits for the editor."""

    def __init__(self, command: Sequence[str] | None, port: int, log: Path, timeout: float) -> None:
        self.timeout = timeout
        self.package_version = ""
        self.process: PlayerProcess | None = None
        self._responsive = False
        self._deadline: float | None = None
        self._server = Server(port)
        self.port = self._server.port
        try:
            if command is not None:
                self.process = PlayerProcess([*command, "--mlagents-port", str(self.port)], log)
        except BaseException:
            self._server.close()
            raise

    def shake_hands(self, seed: int, num_areas: int) -> None:
        """Afterwards the player awaits its first command."""
        hint = (
            "Does the build's first scene hold an ML-Agents agent?"
            if self.process
            else "Press Play once the run says that it is waiting."
        )
        hello = self._receive(f"did not connect to port {self.port}", hint).rl_initialization_output
        self.package_version = hello.package_version
        if not (1, 3) <= wire.version(hello.communication_version) < (2,):
            raise self.error(
                f"Unity speaks version {hello.communication_version} of the ML-Agents protocol "
                f"(package {hello.package_version}); marl speaks {wire.API_VERSION}. "
                "Use release 2.0 or later of the package com.unity.ml-agents."
            )
        welcome = {
            "seed": seed,
            "num_areas": num_areas,
            "communication_version": wire.API_VERSION,
            "package_version": mlagents_envs.__version__,
            "capabilities": wire.CAPABILITIES,
        }
        self.send(wire.Message(unity_input={"rl_initialization_input": welcome}))
        self._receive("did not finish the handshake", "")

    def send(self, message: Any) -> None:
        message.header.status = wire.OK
        self._server.send(message.SerializeToString())

    def receive(self) -> Any:
        """The next ``UnityOutputProto``."""
        return self._receive(
            "asked for no decision",
            "Does each agent have a DecisionRequester, and Behavior Type set to Default?",
        )

    def error(self, problem: str) -> EnvError:
        return EnvError(problem + (self.process.log_tail() if self.process else ""))

    def hang_up(self) -> float:
        """Ask the player to quit, without waiting. Returns the time by which it should have."""
        if self._deadline is None:
            self._deadline = time.monotonic() + _GRACE * self._responsive
            if self.process:
                self.process.note_children()
            self._server.hang_up()
        return self._deadline

    def close(self) -> None:
        try:
            deadline = self.hang_up()
            if self.process:
                self.process.end(deadline)
        finally:
            self._server.close()

    def _receive(self, failure: str, hint: str) -> Any:
        self._responsive = False
        polls = 0  # counted, not timed, so that a laptop's sleep is no time-out
        while (data := self._server.receive(_POLL)) is None:
            polls += 1
            if self.process and (fate := self.process.fate()):
                raise self.error(f"The Unity player {fate}.")
            if polls * _POLL >= self.timeout:
                waited = f"within {self.timeout:g} s (env_args.timeout)"
                raise self.error(f"Unity {failure} {waited}. {hint}".strip())
        self._responsive = True
        try:
            message = wire.Message.FromString(data)
        except DecodeError as error:
            raise self.error("Unity sent something that is no ML-Agents message.") from error
        if message.header.status != wire.OK:
            raise self.error("Unity closed the connection: the game has quit or left Play mode.")
        return message.unity_output
