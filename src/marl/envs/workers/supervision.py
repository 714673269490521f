"""When a failed or worn simulator is started again: one policy for actors, workers and players."""

import logging
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from marl.core.errors import CheckpointError, ConfigError, EnvError, MarlError
from marl.core.seeding import EpisodeSeeds
from marl.core.settings import setting
from marl.core.stateful import State
from marl.envs.contract import Actions, Environment, Rows

T = TypeVar("T")
logger = logging.getLogger(__name__)

DEFAULT_RESTARTS = 6
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0  # seconds


@dataclass(frozen=True)
class SupervisionSettings:
    max_restarts: int | None = setting(
        None,
        "Restarts in a row, with no episode finished between them, before a failure ends the run. "
        f"By default {DEFAULT_RESTARTS}; with `runner=episode`, 0.",
        at_least=0,
    )
    recycle_after: int | None = setting(
        None, "Rebuild an environment after this many episodes, against leaks.", at_least=1
    )


class Supervisor:
    """The record of one simulator's lives. ``sleep`` waits out the pause before a restart."""

    def __init__(
        self,
        settings: SupervisionSettings,
        default_restarts: int = DEFAULT_RESTARTS,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        chosen = settings.max_restarts
        self._max_restarts = default_restarts if chosen is None else chosen
        self._recycle_after, self._sleep = settings.recycle_after, sleep
        self.restarts = 0  # after failures; recycling does not count
        self._lives = self._episodes = self._in_a_row = 0

    def new_life(self) -> int:
        """Returns how many came before it, so that each can have seeds of its own."""
        self._lives, self._episodes = self._lives + 1, 0
        return self._lives - 1

    def finished(self, n_episodes: int) -> None:
        if n_episodes:
            self._episodes += n_episodes
            self._in_a_row = 0

    @property
    def worn_out(self) -> bool:
        return self._recycle_after is not None and self._episodes >= self._recycle_after

    def failed(self, error: Exception) -> None:
        """Log the failure and pause, or raise it if it is not worth another try."""
        if isinstance(error, ConfigError | CheckpointError):
            raise error
        if self._in_a_row >= self._max_restarts:
            verdict = "To restart an environment that fails, set max_restarts above 0."
            if self._max_restarts:
                verdict = f"It has failed {self._in_a_row + 1} times in a row (max_restarts)."
            if isinstance(error, EnvError):
                raise EnvError(f"{error}\n{verdict}") from error
            error.add_note(verdict)
            raise error
        doublings = min(self._in_a_row - 1, 30)
        pause = min(FIRST_PAUSE * 2**doublings, LONGEST_PAUSE) if self._in_a_row else 0
        self._in_a_row += 1
        self.restarts += 1
        told = error if isinstance(error, MarlError) else "".join(traceback.format_exception(error))
        logger.warning(
            "%s\nRestarting it%s: try %d of %d.",
            str(told).strip(),
            f" in {pause:g} s" if pause else "",
            self._in_a_row,
            self._max_restarts,
        )
        self._sleep(pause)


class Supervised(Environment):
    """Rebuilds ``make(life)`` when it fails or is worn out.

    Every slot then reports a first row with no ending row before it, so the open episodes are
    dropped. A first build that fails is not tried again: the user is still there to put it right.
    """

    def __init__(
        self, make: Callable[[int], Environment], supervisor: Supervisor, seeds: EpisodeSeeds
    ) -> None:
        """``seeds`` serve until the first ``reset``, which never comes after a ``restore``."""
        self._make, self.supervisor = make, supervisor
        self.inner = make(supervisor.new_life())
        self.spec, self.exclusive = self.inner.spec, self.inner.exclusive
        self.readings_device = self.inner.readings_device
        self._broken = False
        self._seeds = seeds
        self._testing = False
        self._parameters: Mapping[str, float] = {}
        self._viewers: dict[int, Callable[[np.ndarray], None]] = {}

    @property
    def n_slots(self) -> int:  # type: ignore[override]
        return self.inner.n_slots

    def reset(self, seeds: EpisodeSeeds) -> Rows:
        self._seeds = seeds
        while True:
            try:
                if self._broken or self.supervisor.worn_out:
                    self._rebuild()
                return self.inner.reset(seeds)
            except Exception as error:
                self._failed(error)

    def step(self, actions: Actions) -> Rows:
        # Recycling would drop a test's long episodes, so it waits for the next reset.
        if self._testing or not self.supervisor.worn_out:
            rows = self._attempt(self.inner.step, actions)
            if rows is not None:
                self.supervisor.finished(rows.n_ended)
                return rows
        return self.reset(self._seeds)

    def set_testing(self, testing: bool) -> None:
        self._testing = testing
        self._attempt(self.inner.set_testing, testing)

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        self._parameters = parameters
        self._attempt(self.inner.set_parameters, parameters)

    def snapshot(self) -> State | None:
        return None if self._broken else self.inner.snapshot()

    def restore(self, snapshot: State) -> None:
        self._attempt(self.inner.restore, snapshot)

    def render(self, slot: int) -> np.ndarray | None:
        return self._attempt(self.inner.render, slot)

    def film(self, slot: int, show: Callable[[np.ndarray], None]) -> bool:
        self._viewers[slot] = show
        return self.inner.film(slot, show)

    def close(self) -> None:
        self.inner.close()

    def _attempt(self, call: Callable[..., T], *arguments: object) -> T | None:
        """None if the environment has failed, now or before. The next step then rebuilds it."""
        if not self._broken:
            try:
                return call(*arguments)
            except Exception as error:
                self._failed(error)
        return None

    def _failed(self, error: Exception) -> None:
        self._broken = True
        self.supervisor.failed(error)

    def _rebuild(self) -> None:
        with suppress(Exception):  # a broken one may not even close
            self.inner.close()
        self.inner = self._make(self.supervisor.new_life())
        if self.inner.spec != self.spec:
            raise EnvError(f"The environment was {self.spec}, and is now {self.inner.spec}.")
        self.inner.set_testing(self._testing)
        if self._parameters:
            self.inner.set_parameters(self._parameters)
        for slot, show in self._viewers.items():
            self.inner.film(slot, show)
        self._broken = False
