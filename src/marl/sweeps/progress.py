"""What a sweep prints: a line for each event, and how far the running trials are."""

import re
import time
from collections.abc import Sequence
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from marl.sweeps.trial import Trial

REDRAW_SECONDS = 1.0
PLAIN_SECONDS = 60.0
_STATUS = re.compile(r"(Training|Filling the buffer) [\d,]+/")  # as a run's Display writes it


def status_of(trial: Trial) -> str:
    lines = reversed(trial.folder.last_lines())
    return next((line for line in lines if _STATUS.match(line)), "Starting")


class Progress:
    def __init__(self, done: int, total: int) -> None:
        self._done, self._total = done, total
        self._began = self._shown = time.monotonic()
        console = Console()
        on_terminal = console.is_interactive
        self._live = (
            Live(console=console, auto_refresh=False, transient=True) if on_terminal else None
        )

    def say(self, text: str) -> None:
        if self._live and self._live.is_started:
            self._live.console.print(Text(text), soft_wrap=True)
        else:
            print(text, flush=True)

    def ended(self, text: str) -> None:
        self._done += 1
        self.say(f"[{self._done}/{self._total}] {text}")

    def show(self, running: Sequence[Trial]) -> None:
        now = time.monotonic()
        if now - self._shown < (REDRAW_SECONDS if self._live else PLAIN_SECONDS):
            return
        self._shown, spent = now, timedelta(seconds=round(now - self._began))
        lines = [f"{self._done} of {self._total} trials done after {spent}."]
        lines += [f"  {trial}: {status_of(trial)}" for trial in running]
        if self._live:
            texts = (Text(line, no_wrap=True, overflow="ellipsis") for line in lines)
            self._live.start()
            self._live.update(Group(*texts, ProgressBar(self._total, self._done)), refresh=True)
        else:
            self.say("\n".join(lines))

    def close(self) -> None:
        if self._live:
            self._live.stop()
