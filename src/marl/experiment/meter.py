"""What tests cost, counted as they are played."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from marl.core.stateful import State
from marl.envs.contract import Environment, Rows
from marl.runners.base import Spectator


class OverrunError(Exception):
    """A test has taken more steps than it was allowed."""


class SimulationMeter(Spectator):
    """Counts every step of a test, also in areas whose episodes are not among those reported."""

    def __init__(self) -> None:
        self.total = self.latest = 0  # steps in all tests and the survey; in the latest test
        self.on_step: Callable[[int], None] = lambda steps: None
        self._testing, self._allowed = False, math.inf

    @contextmanager
    def allowing(self, steps: float) -> Iterator[None]:
        """A test that passes so many steps raises ``OverrunError``."""
        self._allowed = steps
        try:
            yield
        finally:
            self._allowed = math.inf

    def testing(self, env: Environment, t_env: int) -> AbstractContextManager[None]:
        return self.counting()

    @contextmanager
    def counting(self) -> Iterator[None]:
        self._testing, steps_before = True, self.latest
        self.latest = 0
        try:
            yield
            self.total += self.latest
        except OverrunError:
            self.total += self.latest
            raise
        except BaseException:  # it will be played again
            self.latest = steps_before
            raise
        finally:
            self._testing = False

    def see(self, env: Environment, rows: Rows) -> None:
        self.count(rows)

    def count(self, rows: Rows) -> None:
        if self._testing:
            self.latest += len(rows) - int(rows.first.sum())
            self.on_step(self.latest)
            if self.latest > self._allowed:
                raise OverrunError

    def is_paid_for(self, training_steps: int, share: float | None) -> bool:
        """Whether so much training since the latest test leaves it no more than ``share``."""
        return not share or self.latest <= share * (self.latest + training_steps)

    def share(self, t_env: int) -> float:
        return self.total / max(self.total + t_env, 1)

    def state_dict(self) -> State:
        return {"total": self.total, "latest": self.latest}

    def load_state_dict(self, state: State) -> None:
        self.total, self.latest = state["total"], state["latest"]
