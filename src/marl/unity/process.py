"""Finding, starting and ending a player's process."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from marl.core.errors import EnvError, SettingError, nearest
from marl.core.paths import tail
from marl.processes.guard import GUARD, Family

_SUFFIXES = {"win32": (".exe",), "darwin": (".app",)}.get(sys.platform, (".x86_64", ".x86"))
_LOG_LINES = 20


def find_executable(path: Path) -> Path:
    """The program that ``path`` means: itself, with a build's suffix, or inside that folder."""
    path = path.expanduser().absolute()
    suffixed = [Path(f"{path}{suffix}") for suffix in _SUFFIXES]
    build = next((option for option in (*suffixed, path) if option.exists()), None)
    if build is None:
        beside = [other.name for other in path.parent.glob("*")]
        raise SettingError(
            "env_args.path", f"there is no Unity build at {path}.{nearest(path.name, beside)}"
        )
    if build.is_dir():
        inside = sorted(build.glob("Contents/MacOS/*")) or [
            file
            for suffix in _SUFFIXES
            for file in sorted(build.glob(f"*{suffix}"))
            if not file.name.startswith("UnityCrashHandler")
        ]
        if len(inside) != 1:
            raise SettingError(
                "env_args.path",
                f"the folder {build} holds {len(inside)} builds. Name the program itself.",
            )
        return find_executable(inside[0])
    if not os.access(build, os.X_OK):
        raise SettingError("env_args.path", f"{build} is not executable. Run chmod +x on it.")
    return build


class PlayerProcess:
    """A running player. What it prints goes beside ``log``, with the suffix ``.out``."""

    def __init__(self, command: Sequence[str], log: Path) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        printed = log.with_suffix(".out")
        flags = [word.lower() for word in command[:-1]]
        if "-logfile" in flags:
            log = Path(command[flags.index("-logfile") + 1])
        else:
            command = [*command, "-logFile", str(log.absolute())]
        self._logs = (log, printed)
        try:
            with printed.open("wb") as output:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env=_without_proxy(),
                    start_new_session=True,  # Ctrl-C is ours to handle, and the group ours to end
                )
        except OSError as error:
            raise EnvError(
                f"Can't start {command[0]}: {error.strerror}. Is it a build for this system?"
            ) from error
        self.pid = self._process.pid
        GUARD.watch(self.pid)
        self._family = Family(self.pid)

    def note_children(self) -> None:
        """Remember its descendants, which can't be traced once it is dead."""
        self._family.note()

    def fate(self) -> str | None:
        """How it ended, or None while it runs."""
        code = self._process.poll()
        if code is None:
            return None
        with suppress(ValueError):
            return f"was killed by {signal.Signals(-code).name}"
        return f"exited with code {code}"

    def log_tail(self) -> str:
        """The last lines of its logs, to follow an error message."""
        tails = []
        for log in self._logs:
            if lines := tail(log, 4096).strip().splitlines():
                tails.append("\n    ".join([f"\nThe end of {log}:", *lines[-_LOG_LINES:]]))
        return "".join(tails)

    def end(self, deadline: float) -> None:
        """Let it exit until ``deadline`` (``time.monotonic``), then kill it and its descendants."""
        self.note_children()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(max(0.0, deadline - time.monotonic()))
        finally:  # a second Ctrl-C only cuts the wait short
            self._family.end()
            self._process.wait()
            GUARD.release(self.pid)


def _without_proxy() -> dict[str, str]:
    """Our environment variables, but a player's gRPC won't dial localhost through a proxy."""
    bypassed = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112
    return {**os.environ, "no_grpc_proxy": ",".join(filter(None, ["localhost", bypassed]))}
