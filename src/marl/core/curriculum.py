"""Environment parameters that change as training goes on."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from marl.core.errors import SettingError
from marl.core.schedules import SHAPES, Schedule
from marl.core.stateful import State

GATE_EPISODES = 100


class Lesson(NamedTuple):
    """A value that holds until every gate that is set has been passed."""

    value: float
    until_t_env: float | None = None
    until_return: float | None = None  # the mean of the lesson's latest ``episodes`` returns
    episodes: float = GATE_EPISODES


def parse_parameters(given: Mapping[str, Any]) -> dict[str, Schedule | list[Lesson]]:
    """Each parameter is a number, ``{start, finish, steps[, shape]}``, or a list of lessons."""
    parsed: dict[str, Schedule | list[Lesson]] = {}
    for name, value in given.items():
        try:
            parsed[name] = _parse(value)
        except (TypeError, ValueError) as error:
            raise SettingError(
                f"env_parameters.{name}",
                f"expected a number; or start, finish, steps and optionally shape "
                f"({', '.join(SHAPES)}); or a list of lessons, each with a value and, but for the "
                f"last, until_return or until_t_env. Got {value!r}.",
            ) from error
    return parsed


def _parse(value: Any) -> Schedule | list[Lesson]:
    if isinstance(value, list):
        stages = [Lesson(**{k: float(v) for k, v in dict(item).items()}) for item in value]
        ungated = any(s.until_t_env is None and s.until_return is None for s in stages[:-1])
        if not stages or ungated or any(stage.episodes < 1 for stage in stages):
            raise ValueError
        return stages
    if not isinstance(value, dict):
        return Schedule(float(value), float(value), 0)
    arguments: dict[str, Any] = {k: v if k == "shape" else float(v) for k, v in value.items()}
    schedule = Schedule(**arguments)
    if schedule.shape not in SHAPES:
        raise ValueError
    return schedule


class Curriculum:
    """Follows a run, and says what each parameter should be now."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._parameters = parse_parameters(given)
        self._stage: dict[str, int] = {}
        self._returns: dict[str, deque[float]] = {}

    def values(self, t_env: int) -> dict[str, float]:
        return {
            name: self._lesson(name, plan).value if isinstance(plan, list) else plan(t_env)
            for name, plan in self._parameters.items()
        }

    def advance(self, t_env: int, returns: Iterable[float]) -> None:
        """Count new training returns, and move on from each lesson whose gates are passed."""
        returns = list(returns)
        for name, plan in self._parameters.items():
            if not isinstance(plan, list) or self._stage.get(name, 0) >= len(plan) - 1:
                continue
            lesson = self._lesson(name, plan)
            recent = deque([*self._returns.get(name, ()), *returns], maxlen=int(lesson.episodes))
            good_enough = lesson.until_return is None or (
                len(recent) == recent.maxlen and sum(recent) / len(recent) >= lesson.until_return
            )
            if good_enough and t_env >= (lesson.until_t_env or 0):
                self._stage[name] = self._stage.get(name, 0) + 1
                recent.clear()
            self._returns[name] = recent

    def _lesson(self, name: str, plan: list[Lesson]) -> Lesson:
        return plan[min(self._stage.get(name, 0), len(plan) - 1)]

    def state_dict(self) -> State:
        returns = {name: list(recent) for name, recent in self._returns.items()}
        return {"stage": dict(self._stage), "returns": returns}

    def load_state_dict(self, state: State) -> None:
        self._stage = dict(state["stage"])
        self._returns = {name: deque(recent) for name, recent in state["returns"].items()}
