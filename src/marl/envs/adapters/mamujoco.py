"""Gymnasium-Robotics' MaMuJoCo: one MuJoCo robot, whose joints are shared out among agents."""

from dataclasses import dataclass, replace

import numpy as np

from marl.core.errors import EnvError, SettingError
from marl.core.optional import require
from marl.core.settings import setting
from marl.envs.adapters.common import construct
from marl.envs.adapters.pettingzoo import PettingZooEnv, PettingZooSettings
from marl.envs.contract import Actions
from marl.envs.once import warn_once
from marl.envs.team import Observation, Outcome


@dataclass(frozen=True)
class MaMuJoCoSettings(PettingZooSettings):
    example = "HalfCheetah-2x3"
    key: str = setting(
        "", "A robot and how it is divided, such as Ant-4x2. Alone, it is one agent."
    )

    def task(self) -> str:
        return f"mamujoco-{self.key}"


class MaMuJoCo(PettingZooEnv):
    Settings = MaMuJoCoSettings

    def __init__(self, settings: MaMuJoCoSettings) -> None:
        factory = require("gymnasium_robotics", "mamujoco").mamujoco_v1.parallel_env
        # Left to itself, it warns again for each copy, and into a file in the working directory.
        require("mujoco", "mamujoco").set_mju_user_warning(_warn)
        robot, _, division = settings.key.partition("-")
        named = {"scenario": robot, "agent_conf": division or None}
        if twice := named.keys() & settings.kwargs.keys():
            raise SettingError(f"env_args.kwargs.{min(twice)}", "env_args.key says this.")
        try:
            arguments = {"render_mode": "rgb_array", **named, **settings.kwargs}
            made = construct(settings.key, factory, arguments)
        except Exception as error:
            if type(error) not in (NotImplementedError, Exception):  # its own, for unknown names
                raise
            raise SettingError(
                "env_args.key",
                f"MaMuJoCo has no '{settings.key}' ({error}). Its tasks are like HalfCheetah-2x3, "
                "Ant-4x2 and Hopper-3x1.",
            ) from error
        super().__init__(settings, made)

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        seen, outcome = super().step(actions)
        # Each agent is handed the robot's whole reward. Published returns count it once.
        reward = float(np.asarray(outcome.rewards)[0])
        return seen, replace(outcome, team_reward=reward, rewards=None)

    def render(self) -> np.ndarray | None:
        try:
            return super().render()
        except Exception as error:  # each OpenGL backend fails in its own way
            raise EnvError(
                "MuJoCo draws with OpenGL. With no display, set MUJOCO_GL=egl or MUJOCO_GL=osmesa, "
                f"or use xvfb-run. It failed with {type(error).__name__}: {error}"
            ) from error


def _warn(message: str) -> None:
    warn_once(f"MuJoCo: {message}")
