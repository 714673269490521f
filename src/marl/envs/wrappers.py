"""A time limit, repeated actions and stacked frames, for any ``TeamEnv``."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marl.core.readings import join, put_on
from marl.core.settings import setting
from marl.core.specs import EnvSpec, Sensor
from marl.envs.contract import Actions, EnvSettings
from marl.envs.team import Observation, Outcome, TeamEnv, checked, readings


@dataclass(frozen=True)
class WrapperSettings(EnvSettings):
    """A ``TeamEnv`` whose settings inherit these keys is wrapped as they say."""

    time_limit: int | None = setting(
        None, "Cut episodes short after this many of the environment's own steps.", at_least=1
    )
    action_repeat: int = setting(
        1, "The environment's steps per decision. Their rewards are summed.", at_least=1
    )
    frame_stack: int = setting(
        1, "How many of its latest observations an agent sees at once.", at_least=1, at_most=64
    )


def wrap(env: TeamEnv, settings: WrapperSettings) -> TeamEnv:
    if settings.time_limit is not None:
        env = TimeLimit(env, settings.time_limit)
    if settings.action_repeat > 1:
        env = ActionRepeat(env, settings.action_repeat)
    if settings.frame_stack > 1:
        env = FrameStack(env, settings.frame_stack)
    return env


class Wrapper(TeamEnv):
    """Passes every call on to ``env``."""

    def __init__(self, env: TeamEnv) -> None:
        self.env = env
        self.spec = env.spec
        self.repeatable, self.teams = env.repeatable, env.teams

    def reset(self, seed: int) -> Observation:
        return self.env.reset(seed)

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        return self.env.step(actions)

    def render(self) -> np.ndarray | None:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        self.env.set_parameters(parameters)


class TimeLimit(Wrapper):
    def __init__(self, env: TeamEnv, limit: int) -> None:
        super().__init__(env)
        self._limit = limit
        self._steps = 0

    def reset(self, seed: int) -> Observation:
        self._steps = 0
        return self.env.reset(seed)

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        observation, outcome = self.env.step(actions)
        self._steps += 1
        if self._steps >= self._limit and not outcome.terminated:
            outcome = replace(outcome, truncated=True)
        return observation, outcome


class ActionRepeat(Wrapper):
    """Holds each action for ``times`` steps.

    It lets go early when the episode ends, a held choice is masked, or another agent must act.
    """

    def __init__(self, env: TeamEnv, times: int) -> None:
        super().__init__(env)
        self._times = times
        self._branch_starts = np.cumsum([0, *self.spec.actions.branches])[:-1]
        self._acting = np.ones(self.spec.n_agents, bool)

    def reset(self, seed: int) -> Observation:
        observation = self.env.reset(seed)
        self._acting = self._who_acts(observation)
        return observation

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        team = (self.spec.n_agents,)
        decided, rewards, team_reward = self._acting, np.zeros(team), 0.0
        for _ in range(self._times):
            observation, outcome = self.env.step(actions)
            self._acting = self._who_acts(observation)
            team_reward += float(checked(outcome.team_reward, (), "team_reward"))
            if outcome.rewards is not None:
                rewards += checked(outcome.rewards, team, "rewards")
            if outcome.terminated or outcome.truncated or (self._acting & ~decided).any():
                break
            if not self._still_allowed(actions, observation):
                break
        return observation, replace(outcome, rewards=rewards, team_reward=team_reward)

    def _who_acts(self, observation: Observation) -> np.ndarray:
        acting = np.ones(self.spec.n_agents, bool)
        for name, mask in (("alive", observation.alive), ("acts", observation.acts)):
            if mask is not None:
                acting &= checked(mask, acting.shape, name).astype(bool)
        return acting

    def _still_allowed(self, actions: Actions, observation: Observation) -> bool:
        if observation.avail_actions is None:
            return True
        shape = (self.spec.n_agents, self.spec.actions.n_choices)
        allowed = checked(observation.avail_actions, shape, "avail_actions")[self._acting]
        held = actions.discrete[self._acting] + self._branch_starts
        return bool(np.take_along_axis(allowed, held, axis=1).all())


class Frames:
    """The latest ``depth`` readings of each sensor, joined on the last axis, oldest first."""

    def __init__(self, spec: EnvSpec, depth: int, n_slots: int, device: str | None = None) -> None:
        self._depth = depth
        self.spec = replace(spec, sensors=tuple(map(self._deepen, spec.sensors)))
        self.stacks = {
            s.name: put_on(device, np.zeros((n_slots, spec.n_agents, *s.shape), s.dtype))
            for s in self.spec.sensors
        }

    def fill(self, slots: Any, latest: Mapping[str, np.ndarray]) -> None:
        """Begin an episode: its first readings stand in for the earlier ones."""
        for name, stack in self.stacks.items():
            stack[slots] = join([latest[name]] * self._depth, -1)

    def push(self, latest: Mapping[str, np.ndarray]) -> None:
        for name, stack in self.stacks.items():
            width = stack.shape[-1] // self._depth
            if self._depth > 1:
                stack[..., :-width] = join([stack[..., width:]])  # torch can't shift in place
            stack[..., -width:] = latest[name]

    def _deepen(self, sensor: Sensor) -> Sensor:
        return replace(sensor, shape=(*sensor.shape[:-1], sensor.shape[-1] * self._depth))


class FrameStack(Wrapper):
    """Stacks the agents' sensors. A global state stays as it is."""

    def __init__(self, env: TeamEnv, depth: int) -> None:
        super().__init__(env)
        self._frames = Frames(env.spec, depth, n_slots=1)
        self.spec = self._frames.spec

    def reset(self, seed: int) -> Observation:
        observation = self.env.reset(seed)
        self._frames.fill(0, self._latest(observation))
        return self._stacked(observation)

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        observation, outcome = self.env.step(actions)
        self._frames.push(self._latest(observation))
        return self._stacked(observation), outcome

    def _latest(self, observation: Observation) -> dict[str, np.ndarray]:
        return readings(observation.obs, self.env.spec.sensors, (self.spec.n_agents,))

    def _stacked(self, observation: Observation) -> Observation:
        stacks = self._frames.stacks
        return replace(observation, obs={name: stack[0].copy() for name, stack in stacks.items()})


class Filmed(Wrapper):
    """Hands ``show`` a picture after every reset and step of the innermost environment."""

    def __init__(self, env: TeamEnv, show: Callable[[np.ndarray], None]) -> None:
        super().__init__(env)
        self._show = show

    @classmethod
    def inside(cls, env: TeamEnv, show: Callable[[np.ndarray], None]) -> TeamEnv:
        """``env``, filmed beneath all its wrappers, so that no repeated step is missed."""
        if not isinstance(env, Wrapper):
            return cls(env, show)
        env.env = cls.inside(env.env, show)
        return env.env if isinstance(env, cls) else env

    def reset(self, seed: int) -> Observation:
        observation = self.env.reset(seed)
        self._shoot()
        return observation

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        result = self.env.step(actions)
        self._shoot()
        return result

    def _shoot(self) -> None:
        picture = self.env.render()
        if picture is not None:
            self._show(picture)
