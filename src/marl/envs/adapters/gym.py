"""Gymnasium environments: a single agent, or a team whose spaces are tuples."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import load_env_creator

from marl.core.errors import EnvError, SettingError, nearest
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.core.words import counted
from marl.envs.adapters.actions import ActionWriter
from marl.envs.adapters.common import SpaceSettings, construct, draw, import_module
from marl.envs.adapters.observations import MASK_KEY, ObservationReader, mask_inside, require_use_of
from marl.envs.adapters.pettingzoo import PettingZooEnv, PettingZooSettings, from_epymarl
from marl.envs.adapters.quirks import mend, package_of
from marl.envs.contract import Actions
from marl.envs.team import Observation, Outcome, TeamEnv, checked

_MASK_KEYS = (MASK_KEY, "action_masks", "avail_actions")
_MASK_METHODS = ("action_masks", "get_avail_actions")
_ARGUMENTS_OF_MAKE = {"id", "max_episode_steps", "disable_env_checker"}


@dataclass(frozen=True)
class GymSettings(SpaceSettings):
    example = "lbforaging:Foraging-8x8-2p-2f-coop-v3"
    key: str = setting("", "A Gymnasium id, as ID or as module:ID where a module registers it.")
    single_agent: bool = setting(
        False, "Read tuples of observations and actions as one agent's, not as a team's."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.single_agent and from_epymarl(self.key):
            raise SettingError("single_agent", "a PettingZoo task is always played as a team.")

    def banner(self) -> str | None:
        return PettingZooSettings(key=self.key).banner()


class GymEnv(TeamEnv):
    Settings = GymSettings

    def __new__(cls, settings: GymSettings, made: gymnasium.Env | None = None) -> Any:
        # EPyMARL registers PettingZoo's tasks as Gymnasium ids.
        return PettingZooEnv(settings) if from_epymarl(settings.key) else super().__new__(cls)

    def __init__(self, settings: GymSettings, made: gymnasium.Env | None = None) -> None:
        super().__init__(settings)
        self.env = _make(settings.key, settings.kwargs) if made is None else mend(made)
        seen: Any = self.env.observation_space
        done: Any = self.env.action_space
        self._is_team = (
            not settings.single_agent
            and all(isinstance(space, spaces.Tuple | list | tuple) for space in (seen, done))
            and len(seen) == len(done)
        )
        self._reader = ObservationReader(self._per_agent(seen), layout=settings.image_layout)
        require_use_of(settings.image_layout, self._per_agent(seen))
        self._writer = ActionWriter(self._per_agent(done))
        self.spec = EnvSpec(len(self._per_agent(seen)), self._reader.sensors, self._writer.spec)
        methods = [name for name in _MASK_METHODS if self.env.has_wrapper_attr(name)]
        self._ask_masks = self.env.get_wrapper_attr(methods[0]) if methods else None
        self.repeatable = not (self.env.spec and self.env.spec.nondeterministic)
        self._gone = np.zeros(self.spec.n_agents, bool)
        self._allowed = self._writer.available()

    def reset(self, seed: int) -> Observation:
        self._gone = np.zeros(self.spec.n_agents, bool)
        return self._observation(*self.env.reset(seed=seed))

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        chosen = self._writer.write(self._writer.with_idle(actions, self._gone, self._allowed))
        seen, reward, terminated, truncated, info = self.env.step(
            tuple(chosen) if self._is_team else chosen[0]
        )
        outcome = Outcome(info=info)
        if not self._is_team:
            outcome.rewards = np.ravel(reward)  # type: ignore[call-overload]
        elif isinstance(reward, list) or np.ndim(reward):  # type: ignore[arg-type]
            outcome.rewards = reward  # type: ignore[assignment]
        else:
            outcome.team_reward = float(checked(reward, (), "reward"))
        self._read_endings(outcome, terminated, truncated)
        return self._observation(seen, info), outcome

    def render(self) -> np.ndarray | None:
        return draw(self.env)

    def close(self) -> None:
        self.env.close()

    def _per_agent(self, value: Any) -> Sequence[Any]:
        return value if self._is_team else [value]

    def _read_endings(self, outcome: Outcome, terminated: Any, truncated: Any) -> None:
        """Either flag may be one for all, or one per agent. The team plays until all are done."""
        plain = type(terminated) is type(truncated) is bool  # np.ndim is slow to say so
        if plain or not (np.ndim(terminated) or np.ndim(truncated)):
            outcome.terminated, outcome.truncated = bool(terminated), bool(truncated)
            return
        team = self._gone.shape
        dead, cut = (
            checked(flag, team, name).astype(bool) if np.ndim(flag) else np.full(team, bool(flag))
            for name, flag in (("terminated", terminated), ("truncated", truncated))
        )
        if (self._gone | dead).all():
            outcome.terminated = True
        elif (self._gone | dead | cut).all():
            outcome.truncated, self._gone = True, self._gone | dead
        else:
            self._gone = self._gone | dead | cut

    def _observation(self, seen: Any, info: Any) -> Observation:
        seen = self._per_agent(seen)
        obs = self._reader.read(seen)
        self._allowed = self._writer.available(self._masks(seen, info))
        alive = ~self._gone if np.count_nonzero(self._gone) else None
        return Observation(obs, avail_actions=self._allowed, alive=alive)

    def _masks(self, seen: Sequence[Any], info: Any) -> Sequence[Any]:
        for key in () if type(info) is dict and not info else _MASK_KEYS:
            if isinstance(info, Mapping) and info.get(key) is not None:
                return self._one_mask_each(info[key])
            if self._is_team and isinstance(info, list | tuple):  # an info for each agent
                masks = [own.get(key) if isinstance(own, Mapping) else None for own in info]
                if any(mask is not None for mask in masks):
                    return self._one_mask_each(masks)
        if self._ask_masks is not None:
            return self._one_mask_each(self._ask_masks())
        return [mask_inside(observation) for observation in seen]

    def _one_mask_each(self, given: Any) -> Sequence[Any]:
        if given is None:
            return ()
        if self._is_team and isinstance(given, Mapping):
            raise EnvError("A team's action masks must be a list, with one for each agent.")
        masks = self._per_agent(given)
        if len(masks) != self.spec.n_agents:
            agents = counted(self.spec.n_agents, "agent")
            raise EnvError(f"Got {counted(len(masks), 'action mask')} for {agents}.")
        return masks


def _make(key: str, kwargs: Mapping[str, Any]) -> gymnasium.Env:
    registration = _find(key)
    try:
        # A task's own argument may share its name with one of gymnasium.make's.
        names = registration.kwargs.keys() | _also_its_own(registration, kwargs)
        own = {name: value for name, value in kwargs.items() if name in names}
        others = {name: value for name, value in kwargs.items() if name not in names}
        if "max_episode_steps" in own.keys() - registration.kwargs.keys():
            others["max_episode_steps"] = own["max_episode_steps"]  # it is Gymnasium's limit too
        registration = replace(registration, kwargs={**registration.kwargs, **own})
        # The checker takes a team's list of rewards for a mistake.
        arguments = {"id": registration, "disable_env_checker": True, **others}
        return mend(construct(key, gymnasium.make, arguments))
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise EnvError(f"'{key}' can't be built: {error}") from error


def _also_its_own(registration: Registration, kwargs: Mapping[str, Any]) -> set[str]:
    """Those of ``kwargs`` that both ``gymnasium.make`` and the task's constructor name."""
    shared, entry = kwargs.keys() & _ARGUMENTS_OF_MAKE, registration.entry_point
    if not shared or entry is None:
        return set()
    constructor = load_env_creator(entry) if isinstance(entry, str) else entry
    return shared & inspect.signature(constructor).parameters.keys()


def _find(key: str) -> Registration:
    module, _, name = key.rpartition(":")
    if name.startswith("vmas-"):
        raise SettingError("env_args.key", f"for VMAS, use env=vmas env_args.key={name[5:]}")
    if package := module or package_of(name):
        import_module(package)
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    prefix = f"{module}:" if module else ""
    hint = nearest(key, (prefix + known for known in gymnasium.registry))
    if not module:
        hint += " If a module registers it, write module:ID."
    raise SettingError("env_args.key", f"Gymnasium knows no task '{key}'.{hint}")
