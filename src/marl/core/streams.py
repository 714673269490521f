"""Output that can't end a run: a terminal may hang up, a pipe's reader leave, a log's disk fill."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO


class Forgiving:
    """A stream that drops what it can't write."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream: Any = stream
        self.reader_left = False

    def write(self, text: str) -> int:
        with self._forgiven():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiven():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _forgiven(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            self.reader_left = True
            silence(self._stream)
        except OSError:
            pass


@contextmanager
def forgiving_output() -> Iterator[None]:
    out: Any = Forgiving(sys.stdout)
    err: Any = Forgiving(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        yield


def nobody_reads() -> bool:
    """Whether the output's reader has left, as ``head`` does. Under nohup that is no matter."""
    is_nohup = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return getattr(sys.stdout, "reader_left", False) and not is_nohup


def silence(stream: TextIO) -> None:
    """Or Python's last flush, as it exits, would fail too."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, stream.fileno())
    os.close(nowhere)
