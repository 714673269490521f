"""Where well-known Gymnasium packages depart from what learners need."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium

from marl.envs.adapters.common import drawing_with_opengl

_PACKAGE_BY_PREFIX = {"Foraging-": "lbforaging", "rware-": "rware"}


def package_of(task: str) -> str | None:
    """The package that registers ``task``, if its name gives that away."""
    return next((p for prefix, p in _PACKAGE_BY_PREFIX.items() if task.startswith(prefix)), None)


def mend(env: gymnasium.Env) -> gymnasium.Env:
    packages = {kind.__module__.partition(".")[0] for kind in type(env.unwrapped).__mro__}
    if "lbforaging" in packages:
        return _Foraging(env)
    return _Warehouse(env) if "rware" in packages else env


class _GridWorld(gymnasium.Wrapper, ABC):
    """Both packages report their time limit as termination, and ignore ``render_mode``."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.world: Any = env.unwrapped

    @abstractmethod
    def out_of_time(self) -> bool:
        """Whether only the clock ended the episode."""

    def step(self, action: Any) -> Any:
        seen, rewards, terminated, truncated, info = self.env.step(action)
        if terminated and self.out_of_time():
            terminated, truncated = False, True
        return seen, rewards, terminated, truncated, info

    @property
    def render_mode(self) -> str:  # type: ignore[override]
        return "rgb_array"

    def render(self) -> Any:
        with drawing_with_opengl(type(self.world).__name__):
            return self.world.render(mode="rgb_array")


class _Foraging(_GridWorld):
    def reset(self, **arguments: Any) -> Any:
        # New players avoid the cells where the last episode's stood, whatever the seed.
        for player in self.world.players:
            player.position = None
        return self.env.reset(**arguments)

    def out_of_time(self) -> bool:
        return self.world.current_step >= self.world._max_episode_steps and self.world.field.any()


class _Warehouse(_GridWorld):
    def out_of_time(self) -> bool:
        # Its work never runs out: both of its endings are clocks that no agent sees.
        steps, idle = self.world.max_steps, self.world.max_inactivity_steps
        return bool(steps and self.world._cur_steps >= steps) or bool(
            idle and self.world._cur_inactive_steps >= idle
        )
