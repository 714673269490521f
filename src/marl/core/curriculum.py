"""Environment parameters that change as training goes on."""

import zlib
from collections import deque
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any, NamedTuple

from marl.core.errors import SettingError
from marl.core.parameters import Sampler, Value
from marl.core.schedules import SHAPES, Schedule
from marl.core.seeding import Stream, derive_seed, generator
from marl.core.stateful import State
from marl.core.teams import behaviour_key

GATE_EPISODES = 100
MOST_EPISODES = 1e9
_SAMPLERS = {"uniform", "gaussian", "ranges"}


class Lesson(NamedTuple):
    """A value that holds until every gate that is set has been passed."""

    value: float | Sampler
    until_t_env: float | None = None
    until_return: float | None = None  # the mean of the lesson's latest ``episodes`` returns
    episodes: float = GATE_EPISODES
    until_progress: float | None = None  # to be exceeded by t_env / t_max
    until_agent_return: float | None = None  # to be exceeded by agents' own returns, on average
    agent_episodes: float = 0  # so many of those must end in the lesson; the latest so many count
    smoothing: float = 0  # the weight of that mean's last value, as each of them ends
    reset: bool = False  # reset a Unity scene when the lesson ends
    behaviour: str | None = None  # whose steps and returns count, if several learn
    name: str | None = None

    @property
    def is_gated(self) -> bool:
        gates = self.until_t_env, self.until_return, self.until_progress, self.until_agent_return
        return any(gate is not None for gate in gates)


def parse_parameters(given: Mapping[str, Any]) -> dict[str, Schedule | list[Lesson]]:
    """Each is a number, a sampler, ``{start, finish, steps[, shape]}``, or a list of lessons."""
    parsed: dict[str, Schedule | list[Lesson]] = {}
    for name, value in given.items():
        try:
            parsed[name] = _parse(value)
        except (TypeError, ValueError) as error:
            raise SettingError(
                f"env_parameters.{name}",
                f"expected a number; or uniform: [low, high], gaussian: [mean, deviation] or "
                f"ranges: [[low, high], ...]; or start, finish, steps and optionally shape "
                f"({', '.join(SHAPES)}); or a list of lessons, each with a value and, but for the "
                f"last, until_return, until_t_env, until_progress or until_agent_return. "
                f"Got {value!r}.",
            ) from error
    return parsed


def _parse(value: Any) -> Schedule | list[Lesson]:
    if isinstance(value, list):
        stages = [_lesson(dict(item)) for item in value]
        if not stages or not all(stage.is_gated for stage in stages[:-1]):
            raise ValueError
        return stages
    if not isinstance(value, dict):
        return Schedule(float(value), float(value), 0)
    if value.keys() & _SAMPLERS:
        return [Lesson(_sampler(value))]
    arguments: dict[str, Any] = {k: v if k == "shape" else float(v) for k, v in value.items()}
    schedule = Schedule(**arguments)
    if schedule.shape not in SHAPES:
        raise ValueError
    return schedule


def _lesson(given: dict[str, Any]) -> Lesson:
    kinds: dict[str, Any] = {"name": str, "reset": (False, True).index}
    kinds["behaviour"] = lambda name: behaviour_key(str(name))
    if isinstance(given.get("value"), dict):
        kinds["value"] = _sampler
    lesson = Lesson(**{key: kinds.get(key, float)(item) for key, item in given.items()})
    counts = lesson.episodes - 1, lesson.agent_episodes
    if not (all(0 <= count < MOST_EPISODES for count in counts) and 0 <= lesson.smoothing < 1):
        raise ValueError
    return lesson


def _sampler(given: dict[str, Any]) -> Sampler:
    (kind,) = given.keys() - {"seed"}
    pairs = given[kind] if kind == "ranges" else [given[kind]]
    pairs = [(float(a), float(b)) for a, b in pairs if isinstance(given[kind], list)]
    is_possible = all(b >= (0 if kind == "gaussian" else a) for a, b in pairs)
    seed = int(given["seed"]) if "seed" in given else None
    if not (kind in _SAMPLERS and pairs and is_possible and 0 <= (seed or 0) < 2**31):
        raise ValueError
    return Sampler(kind, sum(pairs, ()), seed)  # type: ignore[arg-type]


class Curriculum:
    """Follows a run, and says what each parameter should be now."""

    def __init__(self, given: Mapping[str, Any], seed: int = 0) -> None:
        self._parameters, self._seed = parse_parameters(given), seed
        self._stage: dict[str, int] = {}
        self._returns: dict[str, deque[float]] = {}
        self._agent_returns: dict[str, deque[float]] = {}
        self._smoothed: dict[str, float] = {}

    def values(self, t_env: int) -> dict[str, float]:
        return {
            name: self._value(name, plan, t_env) if isinstance(plan, list) else plan(t_env)
            for name, plan in self._parameters.items()
        }

    def advance(
        self,
        t_env: int,
        returns: Iterable[float],
        agent_returns: Iterable[float] = (),
        progress: float = 0.0,
        behaviour: str | None = None,
    ) -> list[str]:
        """Count new training returns, and move on from each lesson whose gates are passed.

        If several behaviours learn, call it for each. Returns a line for each lesson that begins.
        """
        returns, agent_returns, notes = list(returns), list(map(float, agent_returns)), []
        for name, plan in self._parameters.items():
            if not isinstance(plan, list) or (stage := self._stage.get(name, 0)) >= len(plan) - 1:
                continue
            lesson = plan[stage]
            if behaviour and lesson.behaviour not in (None, behaviour):
                continue
            gates = (
                self._team_passes(name, lesson, returns),
                self._agents_pass(name, lesson, agent_returns),
                t_env >= (lesson.until_t_env or 0),
                lesson.until_progress is None or progress > lesson.until_progress,
            )
            if all(gates):
                self._stage[name] = stage + 1
                for counted in (self._returns, self._agent_returns, self._smoothed):
                    counted.pop(name, None)
                title = plan[stage + 1].name or f"lesson {stage + 2} of {len(plan)}"
                notes.append(f"At step {t_env:,}, {name} moves on to {title}.")
        return notes

    def _team_passes(self, name: str, lesson: Lesson, returns: list[float]) -> bool:
        recent = deque([*self._returns.get(name, ()), *returns], maxlen=int(lesson.episodes))
        self._returns[name] = recent
        return lesson.until_return is None or (
            len(recent) == recent.maxlen and sum(recent) / len(recent) >= lesson.until_return
        )

    def _agents_pass(self, name: str, lesson: Lesson, returns: list[float]) -> bool:
        """``m = s m + (1 - s) mean(latest returns)``, from when there are enough of those."""
        recent = deque(self._agent_returns.get(name, ()), max(int(lesson.agent_episodes), 1))
        self._agent_returns[name] = recent
        if lesson.until_agent_return is None:
            recent.extend(returns)
            return len(recent) >= int(lesson.agent_episodes)
        for earned in returns:
            recent.append(earned)
            if len(recent) == recent.maxlen:
                mean = fmean(recent)
                last = self._smoothed.get(name, mean)
                self._smoothed[name] = mean + lesson.smoothing * (last - mean)
        return name in self._smoothed and self._smoothed[name] > lesson.until_agent_return

    def _value(self, name: str, plan: list[Lesson], t_env: int) -> float:
        stage = min(self._stage.get(name, 0), len(plan) - 1)
        value, resets = plan[stage].value, sum(lesson.reset for lesson in plan[:stage])
        if not isinstance(value, Sampler):
            return Value(value, resets=resets) if resets else value
        seed = value.seed
        if seed is None:
            which = zlib.crc32(ascii(name).encode())
            seed = derive_seed(self._seed, Stream.PARAMETERS, which, stage)
        return Value(value.draw(generator(seed, t_env)), value._replace(seed=seed), resets)

    def state_dict(self) -> State:
        return {
            "stage": dict(self._stage),
            "returns": {name: list(recent) for name, recent in self._returns.items()},
            "agent_returns": {name: list(recent) for name, recent in self._agent_returns.items()},
            "smoothed": dict(self._smoothed),
        }

    def load_state_dict(self, state: State) -> None:
        self._stage, self._smoothed = dict(state["stage"]), dict(state.get("smoothed", {}))
        self._returns, self._agent_returns = (
            {name: deque(recent) for name, recent in state.get(key, {}).items()}
            for key in ("returns", "agent_returns")
        )
