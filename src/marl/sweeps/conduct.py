"""Seeing a sweep's trials through: those that are left, until all have ended or it is stopped."""

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack

from marl.core.paths import shown
from marl.results.tables import printable
from marl.sweeps.pool import Pool
from marl.sweeps.progress import Progress
from marl.sweeps.schedule import Schedule
from marl.sweeps.trial import Trial


def conduct(
    trials: list[Trial], open_pool: Callable[[ExitStack], Pool], cores_per_trial: int | None = None
) -> dict[Trial, str]:
    """Returns the trials that failed, with the cause."""
    left = [trial for trial in trials if not trial.folder.is_finished()]
    progress = Progress(len(trials) - len(left), len(trials))
    progress.say(f"Trials: {len(trials)}, of which {len(trials) - len(left)} finished before.")
    if not left:
        return {}
    with ExitStack() as cleanup:
        cleanup.callback(_on_sigterm, signal.getsignal(signal.SIGTERM))
        pool = open_pool(cleanup)
        cleanup.callback(pool.close)
        cleanup.callback(progress.close)
        _on_sigterm(signal.default_int_handler)
        schedule = Schedule(left, pool, progress, cores_per_trial)
        try:
            schedule.run()
        except KeyboardInterrupt:
            _on_sigterm(signal.SIG_IGN)  # only Ctrl-C may cut the saving short
            progress.say("Stopping, once the running trials have saved. The same command resumes.")
            print(failures(schedule.failed), end="", file=sys.stderr)
            raise
    return schedule.failed


def failures(failed: dict[Trial, str]) -> str:
    return "".join(
        f"Failed {trial}: {printable(cause)}\n  Its log: {shown(trial.folder.log)}\n"
        for trial, cause in failed.items()
    )


def _on_sigterm(handler: "signal._HANDLER") -> None:
    if threading.current_thread() is threading.main_thread() and handler is not None:
        signal.signal(signal.SIGTERM, handler)
