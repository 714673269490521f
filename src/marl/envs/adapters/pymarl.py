"""Classes with the ``MultiAgentEnv`` interface of PyMARL or EPyMARL."""

import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.core.errors import EnvError
from marl.core.registry import import_object
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.envs.adapters.actions import ActionWriter
from marl.envs.adapters.common import KeyedSettings, construct
from marl.envs.adapters.observations import ObservationReader
from marl.envs.contract import Actions
from marl.envs.team import Observation, Outcome, TeamEnv, checked


@dataclass(frozen=True)
class PyMARLSettings(KeyedSettings):
    example = "my_package.envs:MyEnv"
    key: str = setting("", "The class, as module:Class.")


class PyMARLEnv(TeamEnv):
    """Subclasses for particular packages override ``build`` and the other public hooks."""

    Settings: type = PyMARLSettings

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        self._random = _OwnRandom(0)
        with self._random.in_use():
            self.env = self.build(seed=0)
            sizes = self.sizes()
        n_agents = sizes["n_agents"]
        self._limit = sizes.get("episode_limit")
        self._reader = ObservationReader([_box(sizes["obs_shape"])] * n_agents)
        self._state_reader = ObservationReader([_box(sizes["state_shape"])], "state")
        self._writer = ActionWriter([spaces.Discrete(sizes["n_actions"])] * n_agents)
        self.spec = EnvSpec(
            n_agents, self._reader.sensors, self._writer.spec, self._state_reader.sensors
        )
        self.repeatable = _takes_seed(self.env.reset)
        self._started = False
        self._steps = 0
        self._allowed = self._writer.available()

    def build(self, seed: int) -> Any:
        factory = import_object(self.settings.key)
        seeded = {"seed": seed} if _takes_seed(factory) else {}
        return construct(self.settings.key, factory, {**seeded, **self.settings.kwargs})

    def sizes(self) -> Mapping[str, Any]:
        if not hasattr(self.env, "get_env_info"):
            raise EnvError(f"{type(self.env).__name__} is no MultiAgentEnv: no get_env_info.")
        return self.env.get_env_info()

    def begin(self, seed: int) -> None:
        if self.repeatable:
            self.env.reset(seed=seed)
            return
        if not self._started:
            # It takes a seed only when built, and no two copies may share one.
            _close(self.env)
            self.env, self._started = self.build(seed), True
        self.env.reset()

    def send(self, choices: list[int]) -> tuple[Any, ...]:
        return self.env.step(np.array(choices))

    def who_lives(self, allowed: np.ndarray) -> np.ndarray:
        return np.ones(len(allowed), bool)

    def reset(self, seed: int) -> Observation:
        self._steps, self._random = 0, _OwnRandom(seed)
        with self._random.in_use():
            self.begin(seed)
            return self._observation()

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        actions = self._writer.with_idle(actions, ~self.who_lives(self._allowed), self._allowed)
        with self._random.in_use():
            result = self.send(self._writer.write(actions))
            observation = self._observation()
        self._steps += 1
        if len(result) == 3:  # PyMARL's form; EPyMARL's is Gymnasium's
            result = (None, result[0], result[1], False, result[2])
        _, reward, terminated, truncated, info = result
        info = dict(info or {})
        if info.pop("episode_limit", False):
            terminated, truncated = False, True
        out_of_time = self._limit is not None and self._steps >= self._limit
        outcome = Outcome(0.0, None, bool(terminated), bool(truncated or out_of_time), info)
        if np.size(reward) == 1:
            outcome.team_reward = float(np.ravel(reward)[0])
        else:
            outcome.rewards = reward
        return observation, outcome

    def close(self) -> None:
        _close(self.env)

    def _observation(self) -> Observation:
        self._allowed = checked(
            self.env.get_avail_actions(), self._allowed.shape, "avail_actions"
        ).astype(bool)
        return Observation(
            self._reader.read(self.env.get_obs()),
            self._state_reader.read_one(self.env.get_state()),
            self._allowed,
            self.who_lives(self._allowed),
        )


class _OwnRandom:
    """These classes tend to draw on the global generators. Each episode gets its own state."""

    def __init__(self, seed: int) -> None:
        self._states: Any = (
            np.random.RandomState(seed).get_state(),
            random.Random(seed).getstate(),
        )

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        held, self._states = self._states, (np.random.get_state(), random.getstate())  # noqa: NPY002
        np.random.set_state(held[0])  # noqa: NPY002
        random.setstate(held[1])


def _takes_seed(function: Callable[..., Any]) -> bool:
    return "seed" in inspect.signature(function).parameters


def _box(shape: Any) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, tuple(np.ravel(shape).tolist()))


def _close(env: Any) -> None:
    # The base class's close raises, and many subclasses leave it so.
    with suppress(NotImplementedError):
        getattr(env, "close", lambda: None)()
