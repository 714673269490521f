"""PettingZoo's parallel API. Every possible agent keeps one seat, whoever comes and goes."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from marl.core.errors import EnvError, SettingError, nearest
from marl.core.held import NO_MODULE
from marl.core.registry import import_object
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.envs.adapters.actions import ActionWriter
from marl.envs.adapters.common import SpaceSettings, construct, draw, import_module, own_copy
from marl.envs.adapters.observations import ObservationReader, mask_inside, require_use_of
from marl.envs.adapters.states import StateReader
from marl.envs.contract import Actions
from marl.envs.random_play import random_actions
from marl.envs.split import TeamsSettings, teams_of
from marl.envs.team import Observation, Outcome, TeamEnv

_PROBE_STEPS = 3


def from_epymarl(key: str) -> str | None:
    """``mpe/simple_spread`` for ``pz-mpe-simple-spread-v3``; None for other kinds of key.

    The version is dropped, since a release of PettingZoo holds only one of each task.
    """
    match = re.fullmatch(r"pz-(\w+?)-(.+?)(-v\d+)?", key)
    return f"{match[1]}/{match[2].replace('-', '_')}" if match else None


@dataclass(frozen=True)
class PettingZooSettings(TeamsSettings, SpaceSettings):
    example = "mpe2.simple_spread_v4"
    key: str = setting("", "A module with parallel_env, a registered id, or module:factory.")

    def banner(self) -> str | None:
        name = from_epymarl(self.key)
        return name and f"{self.key} stands for the installed version of PettingZoo's {name}."


class PettingZooEnv(TeamEnv):
    Settings = PettingZooSettings

    def __init__(self, settings: SpaceSettings, made: Any = None) -> None:
        super().__init__(settings)
        self.env = _make(settings) if made is None else made
        if hasattr(self.env, "agent_iter"):
            raise _turn_based(settings.key)
        if not getattr(self.env, "possible_agents", None):
            raise EnvError(f"'{settings.key}' must list its possible_agents: a team has one size.")
        self.agents = list(self.env.possible_agents)
        self.teams = teams_of(self.agents, getattr(settings, "sides", {}))
        shown = [self.env.observation_space(agent) for agent in self.agents]
        self._reader = ObservationReader(shown, layout=settings.image_layout)
        self._writer = ActionWriter([self.env.action_space(a) for a in self.agents])
        self._alive = np.ones(len(self.agents), bool)
        self._allowed = self._writer.available()
        self._state_reader: StateReader | None = None
        self._state_reader = self._discover_state()
        shown += [self._state_reader.space] if self._state_reader else []
        require_use_of(settings.image_layout, shown)
        state = self._state_reader.sensors if self._state_reader else ()
        self.spec = EnvSpec(len(self.agents), self._reader.sensors, self._writer.spec, state)

    def reset(self, seed: int) -> Observation:
        seen, infos = self.env.reset(seed=seed)
        self._alive = self._present()
        return self._observation(seen, infos)

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        seen, rewards, terminations, truncations, infos = self._send(actions)
        dead, cut = self._flags(terminations), self._flags(truncations)
        outcome = Outcome(rewards=[rewards.get(agent, 0.0) for agent in self.agents])
        playing = self._present() & ~dead & ~cut
        if playing.any():
            self._alive = playing
        else:
            survivors = self._alive & cut & ~dead
            outcome.truncated = bool(survivors.any())
            outcome.terminated = not outcome.truncated
            outcome.info = list(infos.values())
            self._alive = survivors if outcome.truncated else self._alive
        return self._observation(seen, infos), outcome

    def render(self) -> np.ndarray | None:
        return draw(self.env)

    def close(self) -> None:
        self.env.close()

    def _send(self, actions: Actions) -> Any:
        actions = self._writer.with_idle(actions, ~self._alive, self._allowed)
        chosen = dict(zip(self.agents, self._writer.write(actions), strict=True))
        return self.env.step({agent: chosen[agent] for agent in self.env.agents})

    def _present(self) -> np.ndarray:
        present = set(self.env.agents)
        if strangers := present.difference(self.agents):
            raise EnvError(f"Agent {strangers.pop()!r} is not among the possible_agents.")
        return np.array([agent in present for agent in self.agents])

    def _flags(self, by_agent: Mapping[Any, Any]) -> np.ndarray:
        return np.array([by_agent.get(agent, False) for agent in self.agents], bool)

    def _observation(self, seen: Mapping[Any, Any], infos: Mapping[Any, Any]) -> Observation:
        observations, masks = [], []
        for agent, alive in zip(self.agents, self._alive, strict=True):
            observations.append(seen.get(agent) if alive else None)
            mask = mask_inside(seen.get(agent))
            masks.append(mask_inside(infos.get(agent)) if mask is None else mask)
        self._allowed = self._writer.available(masks)
        state = self._state_reader.read(self.env.state()) if self._state_reader else None
        return Observation(self._reader.read(observations), state, self._allowed, self._alive)

    def _discover_state(self) -> StateReader | None:
        """Plays a few steps, to see if there is a state that the observations don't hold."""
        rng, layout = np.random.default_rng(0), self.settings.image_layout
        seen, infos = self.env.reset(seed=0)
        for _ in range(_PROBE_STEPS):
            try:
                state = self.env.state()
            except (NotImplementedError, AttributeError, TypeError):
                return None
            # Earlier records, which have this layout, were trained with None as a state of zeros.
            if state is None and layout != "flat_stacks":
                return None
            if not _is_joined(state, [seen[agent] for agent in self.agents if agent in seen]):
                declared = getattr(self.env, "state_space", None)
                return StateReader(state, declared, self.agents, layout)
            self._alive = self._present()
            self._observation(seen, infos)
            seen, *_, infos = self._send(random_actions(self._writer.spec, self._allowed, rng))
            if not self.env.agents:
                break
        return None


def _is_joined(state: Any, observations: list[Any]) -> bool:
    if not all(isinstance(array, np.ndarray) for array in (state, *observations)):
        return False
    return np.array_equal(state.ravel(), np.concatenate(observations, axis=None))


def _make(settings: SpaceSettings) -> Any:
    factory = _find(settings.key)
    try:
        return factory(**{"render_mode": "rgb_array", **own_copy(settings.kwargs)})
    except (TypeError, ValueError, AssertionError):  # it has no such mode
        return construct(settings.key, factory, settings.kwargs)


def _find(key: str) -> Callable[..., Any]:
    if key.startswith(NO_MODULE):
        return import_object(key)
    pettingzoo = import_module("pettingzoo")
    name = from_epymarl(key) or key
    if ":" in name:
        module_name, _, factory = name.partition(":")
        return import_object(f"{import_module(module_name).__name__}:{factory}")
    if "/" in name or "-" in name:
        if name.startswith("mpe/"):
            import_module("mpe2")
        known = list(pettingzoo.parallel_registry)
        if is_among(name, known):
            return partial(make_registered, "parallel", name)
        if is_among(name, pettingzoo.aec_registry):
            raise _turn_based(key)
        raise SettingError("env_args.key", f"PettingZoo has no '{name}'.{nearest(name, known)}")
    module = import_module(name)
    if hasattr(module, "parallel_env"):
        return module.parallel_env
    if hasattr(module, "raw_env"):
        raise _turn_based(key)
    raise SettingError("env_args.key", f"the module '{name}' has no parallel_env.")


def is_among(name: str, ids: Iterable[str]) -> bool:
    return any(name in (known, known.rpartition("-v")[0]) for known in ids)


def make_registered(api: str, name: str, /, **arguments: Any) -> Any:
    pettingzoo = import_module("pettingzoo")
    try:
        return pettingzoo.make(api, name, **arguments)
    except pettingzoo.env_registry.exceptions.FailedToImport as error:
        raise EnvError(f"{error} ({error.__cause__})") from error


def _turn_based(key: str) -> SettingError:
    return SettingError("env_args.key", f"'{key}' is turn-based; training needs the parallel API.")
