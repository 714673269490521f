"""Keeping a pool busy until every trial has finished or failed."""

import re
import signal
import time
from pathlib import Path

from marl.sweeps.pool import Ending, Pool
from marl.sweeps.process import EXIT_TAKEN, Launch
from marl.sweeps.progress import Progress
from marl.sweeps.resources import share_of
from marl.sweeps.trial import Trial

POLL_SECONDS = 0.05
_NAMES_AN_ERROR = re.compile(r"[\w.]*(Error|Exception)(:|$)")


class Schedule:
    """Starts trials in order. One that another process is running waits for how that ends."""

    def __init__(
        self, trials: list[Trial], pool: Pool, progress: Progress, cores_per_trial: int | None
    ) -> None:
        self.waiting = list(trials)
        self.running: dict[Trial, int] = {}  # with its cores
        self.failed: dict[Trial, str] = {}  # with the cause
        self._pool, self._progress, self._cores_per_trial = pool, progress, cores_per_trial
        self._elsewhere: set[Trial] = set()

    def run(self) -> None:
        while True:
            for trial, ending in self._pool.ended().items():
                del self.running[trial]
                self._record(trial, ending)
            self._fill()
            if not (self.waiting or self.running):
                return
            self._progress.show(list(self.running))
            time.sleep(POLL_SECONDS)

    def _fill(self) -> None:
        total = self._pool.cores()
        for trial in list(self.waiting):
            n_left = len(self.waiting) + len(self.running)
            busy, values = share_of(trial.values, self._cores_per_trial or max(total // n_left, 1))
            cores = max(busy, self._cores_per_trial or 1)
            if self.running and cores + sum(self.running.values()) > total:
                return
            if trial.folder.is_running():
                if trial not in self._elsewhere:
                    self._elsewhere.add(trial)
                    self._progress.say(f"Another process is running {trial}: it is left for later.")
                continue
            self.waiting.remove(trial)
            if trial.folder.is_finished():
                self._progress.ended(f"Another process finished {trial}.")
                continue
            saved = trial.folder.checkpoints()
            trial.folder.write_settings(
                {k: v for k, v in values.items() if k not in trial.undecided}
            )
            launch = Launch(trial.folder, trial.values["n_threads"], Path.cwd())
            self._pool.start(trial, launch, cores, min(n_left, max(total // cores, 1)))
            self.running[trial] = cores
            verb = "Resuming" if saved else "Starting"
            at = f" at step {int(saved[-1].name):,}" if saved else ""
            alone = f", alone: it wants {cores} cores of {total}" if cores > total else ""
            self._progress.say(f"{verb} {trial}{at}{alone}.")

    def _record(self, trial: Trial, ending: Ending) -> None:
        # The status too: a shared file system may be slow to show another machine's writes.
        if ending == 0 or trial.folder.is_finished():
            self._progress.ended(f"Finished {trial}.")
        elif ending == EXIT_TAKEN:
            self.waiting.append(trial)
            self._progress.say(f"Another process was first to start {trial}.")
        else:
            self.failed[trial] = cause = _cause(trial, ending)
            self._progress.ended(f"Failed {trial}: {cause}")


def _cause(trial: Trial, ending: Ending) -> str:
    if isinstance(ending, str):
        return ending
    if -ending in list(signal.Signals):
        name = signal.Signals(-ending).name
        return f"ended by {name}." + (" Is the machine out of memory?" * (name == "SIGKILL"))
    lines = trial.folder.last_lines()
    lines = [line for line in lines if _NAMES_AN_ERROR.match(line)] or lines  # advice may follow
    return lines[-1] if lines and ending in (1, 130) else f"exit status {ending}."
