"""Ctrl-C and SIGTERM: stop at the next safe point, or by force if none comes soon."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

GRACE_SECONDS = 2.0
SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


class StopRequest:
    """A signal only sets ``requested``, so that an update or a checkpoint is never left half done.

    A simulator may keep the loop waiting, though. So inside ``may_abort`` a KeyboardInterrupt
    follows after a short grace. A second Ctrl-C raises it at once, anywhere.
    """

    def __init__(self) -> None:
        self.requested = False
        self.at_safe_point = False  # the exception on its way left the learner and its data whole
        self._abortable = False
        self._timer: threading.Timer | None = None
        self._from_timer = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        numbers = [getattr(signal, name) for name in SIGNALS if is_main and hasattr(signal, name)]
        # nohup ignores SIGHUP so that the run goes on. SIGINT also serves the timer below.
        numbers = [
            n for n in numbers if n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN
        ]
        previous = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            if self._timer:
                self._timer.cancel()
                self._timer.join()
            for number, handler in previous.items():
                signal.signal(number, handler)

    def check(self) -> None:
        """Marks a safe point."""
        if self.requested:
            self.at_safe_point = True
            raise KeyboardInterrupt

    @contextmanager
    def may_abort(self) -> Iterator[None]:
        self.check()
        self._abortable = True
        try:
            yield
        except BaseException:
            self.at_safe_point = True
            raise
        finally:
            self._abortable = False

    def _handle(self, number: int, frame: FrameType | None) -> None:
        from_timer, self._from_timer = self._from_timer, False
        if not self.requested:
            self.requested = True
            self._timer = threading.Timer(GRACE_SECONDS, self._grace_is_over)
            self._timer.daemon = True
            self._timer.start()
        elif self._abortable or (number == signal.SIGINT and not from_timer):
            raise KeyboardInterrupt

    def _grace_is_over(self) -> None:
        self._from_timer = True
        if hasattr(signal, "pthread_kill"):  # this also wakes a main thread that is blocked
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            signal.raise_signal(signal.SIGINT)
