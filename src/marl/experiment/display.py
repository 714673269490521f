"""What a run prints: a progress bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections import deque
from collections.abc import Mapping
from datetime import timedelta
from typing import TextIO, cast

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from marl.core.streams import Forgiving

REDRAW_SECONDS = 0.25
PLAIN_LINE_SECONDS = 30.0
RATE_SAMPLES = 120


class Display:
    def __init__(self) -> None:
        # The bar goes to the real terminal, past Sacred's copy of the output; lines go through it.
        console = Console(file=cast(TextIO, Forgiving(sys.__stdout__)))
        self._on_terminal = sys.stdout.isatty() and console.is_interactive
        self._live = Live(
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._width = min(console.width, 110) if self._on_terminal else 110
        self._samples: deque[tuple[float, int]] = deque(maxlen=RATE_SAMPLES)
        self._label, self._done, self._total, self._remark = "", 0, 0, ""
        self._last_line = self._last_draw = time.monotonic()
        self._test_steps: int | None = None

    def say(self, text: str) -> None:
        showing = self._live.is_started
        self.close()
        print(text, flush=True)
        if showing:
            self._draw()

    def progress(self, label: str, done: int, total: int, test_return: float | None) -> None:
        now = time.monotonic()
        if label != self._label:
            self._samples.clear()
        self._label, self._done, self._total = label, done, total
        self._remark = "" if test_return is None else f", test return {test_return:.4g}"
        if self._samples and now - self._samples[-1][0] < REDRAW_SECONDS:
            return
        self._samples.append((now, done))
        self._refresh()

    def testing(self, steps: int | None) -> None:
        """A test has taken so many steps so far; None when it is over."""
        self._test_steps = steps
        if steps is not None and time.monotonic() - self._last_draw >= REDRAW_SECONDS:
            self._refresh()

    def statistics(self, latest: Mapping[str, float]) -> None:
        self.say(f"\n{self._status_line()}\n{self.table(latest)}")

    def table(self, statistics: Mapping[str, float]) -> str:
        width = max(map(len, statistics), default=0)
        cells = [f"  {k:<{width}} {_number(v):>10}" for k, v in sorted(statistics.items())]
        n_lines = -(-len(cells) // max(self._width // (width + 14), 1))
        return "\n".join(" ".join(cells[line::n_lines]) for line in range(n_lines))

    def close(self) -> None:
        self._live.stop()

    def _refresh(self) -> None:
        self._last_draw = time.monotonic()
        if self._on_terminal:
            self._draw()
        elif self._last_draw - self._last_line >= PLAIN_LINE_SECONDS:
            self.say(self._status_line())

    def _draw(self) -> None:
        columns = Column(no_wrap=True), Column(ratio=1), Column(no_wrap=True)
        line = Table.grid(*columns, padding=(0, 1), expand=True)
        bar = ProgressBar(total=max(self._total, 1), completed=self._done)
        line.add_row(Text(self._doing), bar, Text(self._status()))
        self._live.start()
        self._live.update(line, refresh=True)

    def _status_line(self) -> str:
        self._last_line = time.monotonic()
        return f"{self._doing} {self._status()}"

    @property
    def _doing(self) -> str:
        return self._label if self._test_steps is None else "Testing"

    def _status(self) -> str:
        status = f"{self._done:,}/{self._total:,}"
        if self._test_steps is not None:
            return f"{f'at {status}, ' if self._label else ''}{self._test_steps:,} steps so far"
        if self._samples and self._done > self._samples[0][1]:
            since, start = self._samples[0]
            rate = (self._done - start) / max(time.monotonic() - since, 1e-9)
            left = timedelta(seconds=round(max(self._total - self._done, 0) / rate))
            status += f", {rate:,.0f} steps/s, {left} left"
        return status + self._remark


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 and abs(value) < 1e8 else f"{value:.4g}"
