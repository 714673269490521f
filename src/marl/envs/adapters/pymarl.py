"""Classes with the ``MultiAgentEnv`` interface of PyMARL or EPyMARL."""

import inspect
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from marl.config.constructors import asks_for
from marl.config.reader import run_key
from marl.core.errors import EnvError
from marl.core.registry import import_object
from marl.core.settings import group, setting
from marl.core.specs import EnvSpec
from marl.envs.adapters.actions import ActionWriter
from marl.envs.adapters.common import SpaceSettings, construct
from marl.envs.adapters.observations import ObservationReader, require_use_of
from marl.envs.adapters.pymarl_actions import FORMS, Form, continuous_spaces, stacked
from marl.envs.contract import Actions
from marl.envs.team import Observation, Outcome, TeamEnv, checked

# What a class raises when its actions come in another form than it expects.
_WRONG_FORM = (AttributeError, TypeError, ValueError, AssertionError)


@dataclass(frozen=True)
class ReplayKeys:
    evaluate: bool = run_key(False, "Only test the checkpoint; don't train.")
    save_replay: bool = run_key(False, "In an evaluation, call its `save_replay` at the end.")


@dataclass(frozen=True)
class PyMARLSettings(SpaceSettings):
    example = "my_package.envs:MyEnv"
    key: str = setting("", "The class, as module:Class.")
    common_reward: bool = run_key(True, "Passed to a class that takes it.")
    reward_scalarisation: Literal["sum", "mean"] = run_key("sum", "Passed to one that takes it.")
    replay: ReplayKeys = group(ReplayKeys)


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
        seen, state = _box(sizes["obs_shape"]), _box(sizes["state_shape"])
        layout = getattr(settings, "image_layout", None)  # a subclass has its own settings
        require_use_of(layout, [seen, state])
        self._reader = ObservationReader([seen] * n_agents, layout=layout)
        self._state_reader = ObservationReader([state], "state", layout=layout)
        self._boxes = continuous_spaces(sizes)
        self._writer = ActionWriter(self._boxes or [spaces.Discrete(sizes["n_actions"])] * n_agents)
        self.spec = EnvSpec(
            n_agents, self._reader.sensors, self._writer.spec, self._state_reader.sensors
        )
        self.repeatable = "seed" in inspect.signature(self.env.reset).parameters
        self._started = False
        self._steps = self._seed = 0
        self._form: Form | None = None
        self._has_replay = False
        self._allowed = self._writer.available()

    def build(self, seed: int) -> Any:
        factory = import_object(self.settings.key)
        offered = {
            "seed": seed,
            "common_reward": self.settings.common_reward,
            "reward_scalarisation": self.settings.reward_scalarisation,
        }
        # A class may keep or change what it is given, and other copies get the same.
        kwargs = deepcopy(self.settings.kwargs)
        if asks_for(factory, "env_args") and "env_args" not in kwargs:  # as FACMAC's classes do
            kwargs = {"env_args": {"seed": seed, **kwargs}}
        taken = {name: value for name, value in offered.items() if asks_for(factory, name)}
        return construct(self.settings.key, factory, taken | kwargs)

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
            _call_optional(self.env, "close")
            self.env, self._started = self.build(seed), True
        self.env.reset()

    def send(self, choices: list[Any]) -> tuple[Any, ...]:
        actions = stacked(choices) if self._boxes else np.array(choices)
        return self.env.step(self._form(actions)) if self._form else self._first_step(actions)

    def save_replay(self) -> None:
        _call_optional(self.env, "save_replay")

    def who_lives(self, allowed: np.ndarray) -> np.ndarray:
        return np.ones(len(allowed), bool)

    def reset(self, seed: int) -> Observation:
        self._steps, self._seed, self._random = 0, seed, _OwnRandom(seed)
        with self._random.in_use():
            self.begin(seed)
            return self._observation()

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        actions = self._writer.with_idle(actions, ~self.who_lives(self._allowed), self._allowed)
        self._has_replay = False  # a game that has crashed can't be asked for one
        with self._random.in_use():
            result = self.send(self._writer.write(actions))
            observation = self._observation()
        self._steps, self._has_replay = self._steps + 1, True
        if len(result) == 3:  # PyMARL's form; EPyMARL's is Gymnasium's
            result = (None, result[0], result[1], False, result[2])
        _, reward, terminated, truncated, info = result
        info = dict(info or {})
        if info.pop("episode_limit", False):
            terminated, truncated = False, True
        out_of_time = self._limit is not None and self._steps >= self._limit
        # Either may hold one flag per agent.
        terminated, truncated = np.asarray(terminated, bool), np.asarray(truncated, bool)
        ended = bool(terminated.all())
        cut = bool(truncated.any() and (terminated | truncated).all())
        outcome = Outcome(0.0, None, ended, cut or out_of_time, info)
        if (reward := np.ravel(reward)).size == 1:
            outcome.team_reward = float(reward[0])
        else:
            outcome.rewards = reward.tolist()
        return observation, outcome

    def close(self) -> None:
        replay = getattr(self.settings, "replay", ReplayKeys())  # a subclass has its own settings
        try:
            if self._has_replay and replay.evaluate and replay.save_replay:
                self._has_replay = False
                self.save_replay()
        finally:
            _call_optional(self.env, "close")

    def _first_step(self, actions: np.ndarray) -> tuple[Any, ...]:
        """Finds the form of actions that the class takes. A refusal starts the episode anew."""
        refusals: dict[str, Exception] = {}
        for name, form in FORMS.items():
            if refusals:
                self._started = False
                np.random.seed(self._seed)  # noqa: NPY002
                random.seed(self._seed)
                self.begin(self._seed)
                self._observation()
            try:
                result = self.env.step(form(actions))
            except _WRONG_FORM as error:
                refusals[name] = error
            else:
                self._form = form
                return result
        first, *others = refusals
        for name in others:
            refusals[first].add_note(f"With the actions as {name}: {refusals[name]!r}")
        raise refusals[first]

    def _observation(self) -> Observation:
        if not self._boxes:
            self._allowed = _fitted(self.env.get_avail_actions(), self._allowed.shape)
        return Observation(
            self._reader.read(_per_agent(self.env.get_obs(), self.spec.n_agents)),
            self._state_reader.read_one(self.env.get_state()),
            None if self._boxes else self._allowed,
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


def _per_agent(obs: Any, n_agents: int) -> Any:
    """PyMARL reshapes what it stores, so a class may add an axis of 1, or omit a lone agent's."""
    if n_agents == 1:
        return obs if len(obs) == 1 else [obs]
    return obs[0] if len(obs) == 1 and len(obs[0]) == n_agents else obs


def _fitted(available: Any, shape: tuple[int, ...]) -> np.ndarray:
    with suppress(ValueError):  # it is ragged, which is reported below
        if np.squeeze(np.asarray(available)).shape == tuple(size for size in shape if size != 1):
            available = np.asarray(available).reshape(shape)
    return checked(available, shape, "avail_actions").astype(bool)


def _box(shape: Any) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, tuple(np.ravel(shape).tolist()))


def _call_optional(env: Any, method: str) -> None:
    # The base class's close and save_replay raise, and many subclasses leave them so.
    with suppress(NotImplementedError):
        getattr(env, method, lambda: None)()
