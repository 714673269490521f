"""Waiting for what other processes do."""

import time
from contextlib import suppress

import psutil

PATIENCE_SECONDS = 600


def eventually(condition, seconds=PATIENCE_SECONDS):
    """The first true result of ``condition``. The limit is there only to end a hang."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def gone(process):
    """Of a ``psutil.Process``, or of an id."""
    with suppress(psutil.NoSuchProcess):
        if not isinstance(process, psutil.Process):
            process = psutil.Process(int(process))
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True
