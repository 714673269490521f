"""Making sure that processes end, with all that they started, however their owner ends.

A process that gets SIGKILL can't tidy up, and a child that is stuck in native code can't notice.
So an owner starts this file as a small process of its own, the *guard*, and tells it whom to watch:
a line ``+pid`` or ``-pid`` on its input. It imports nothing of marl, to start quickly.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

import psutil

GRACE_SECONDS = 3.0
"""How long a process gets to end by itself before it is killed."""

_CENSUS_SECONDS = 1.0


class Family:
    """A process and its descendants, who are remembered: they can't be traced once it is dead.

    On POSIX, its process group also finds those that were born since the last ``note``.
    """

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.root: psutil.Process | None = None
        with suppress(psutil.Error):
            self.root = psutil.Process(pid)
        self._members = {self.root} if self.root else set()

    def note(self, children: dict[int, list[int]] | None = None) -> None:
        """Take in new descendants. ``children`` is a ``census``, which families can share."""
        children = census() if children is None else children
        members = set(filter(_lives, self._members))
        unsearched = list(members)
        while unsearched:
            for pid in children.get(unsearched.pop().pid, ()):
                with suppress(psutil.Error):
                    child = psutil.Process(pid)
                    # Another owner's guard is spared, as it has work to do when that owner dies.
                    if child not in members and __file__ not in child.cmdline():
                        members.add(child)
                        unsearched.append(child)
        self._members = members  # never changed in place: another thread may be reading it

    def wait(self, deadline: float, pause: float = 0.01) -> None:
        """Until all have ended, or ``deadline`` (``time.monotonic``)."""
        while any(map(_lives, self._members)) and time.monotonic() < deadline:
            time.sleep(pause)

    def end(self, grace: float = 0.0) -> None:
        """Terminate them all, and kill whoever is left after ``grace`` seconds."""
        self.note()
        try:
            if grace:
                for member in self._members:
                    with suppress(psutil.Error):
                        member.terminate()
                self.wait(time.monotonic() + grace)
        finally:
            for member in self._members:
                with suppress(psutil.Error):
                    member.kill()
            ours = (self.root and self.root.is_running()) or not psutil.pid_exists(self.pid)
            if sys.platform != "win32" and ours:  # or else a stranger now has the id
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.pid, signal.SIGKILL)


def census() -> dict[int, list[int]]:
    """The ids of each process's children."""
    children: dict[int, list[int]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            children.setdefault(psutil.Process(pid).ppid(), []).append(pid)
    return children


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class _Guard:
    """The owner's side. One guard serves a whole process, for as long as it has any wards."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wards: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None

    def watch(self, pid: int) -> None:
        """Have this process and its descendants killed if we die."""
        with self._lock:
            self._wards.add(pid)
            if self._process and self._process.poll() is None:
                self._tell(f"+{pid}\n")
                return
            self._dismiss()
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(os.getpid())],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._tell("".join(f"+{ward}\n" for ward in self._wards))

    def release(self, pid: int) -> None:
        """Say that it has ended. The guard kills whatever it knows to be left of its family."""
        with self._lock:
            self._wards.discard(pid)
            self._tell(f"-{pid}\n")
            if not self._wards:
                self._dismiss()

    def _tell(self, lines: str) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError):
                self._process.stdin.write(lines.encode())

    def _dismiss(self) -> None:
        self._tell("\n")  # closing would not do: a forked child of ours may hold the pipe too
        process, self._process = self._process, None
        if process:
            with process:
                process.wait()


GUARD = _Guard()


def _keep_watch(owner_pid: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    lines: SimpleQueue[str] = SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            lines.put(line.strip())
        lines.put("")

    threading.Thread(target=listen, daemon=True).start()
    families: dict[int, Family] = {}

    def take_census() -> None:
        children = census() if families else {}
        for family in families.values():
            family.note(children)

    owner, next_census = Family(owner_pid).root, 0.0
    while True:
        try:
            line = lines.get(timeout=max(next_census - time.monotonic(), 0))
        except Empty:
            if not (owner and _lives(owner)):
                break
            take_census()
            next_census = time.monotonic() + _CENSUS_SECONDS
            continue
        if not line:
            break
        pid = int(line[1:])
        if line[0] == "+":
            families[pid] = Family(pid)
            next_census = 0.0
        elif pid in families:
            families.pop(pid).end()

    take_census()
    deadline = time.monotonic() + GRACE_SECONDS  # most notice that their owner is gone
    for family in families.values():
        family.wait(deadline)
        family.end()


if __name__ == "__main__":
    _keep_watch(int(sys.argv[1]))
    os._exit(0)  # the listening thread holds the input's lock
