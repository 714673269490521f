"""Choosing an action from action values."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from marl.controllers.base import Occasion
from marl.core.schedules import Schedule, Shape
from marl.core.settings import group, setting


@dataclass(frozen=True)
class GreedySettings:
    test_greedy: bool = setting(True, "Tests take the best action; if False they explore too.")


@dataclass(frozen=True)
class ScheduleSettings:
    exploration_schedule: Shape = setting("linear", "The curve along which exploration falls.")


class Selector(ABC):
    """Built as ``cls(settings)``."""

    @abstractmethod
    def select(self, values: np.ndarray, available: np.ndarray, occasion: Occasion) -> np.ndarray:
        """``[..., U]`` values and mask to ``[...]`` indices; 0 where nothing is available."""

    def exploration(self, t_env: int) -> dict[str, float]:
        return {}


@dataclass(frozen=True)
class EpsilonSettings:
    epsilon_start: float = setting(
        1.0, "The first chance of a random action.", at_least=0, at_most=1
    )
    epsilon_finish: float = setting(0.05, "The final chance.", at_least=0, at_most=1)
    epsilon_anneal_time: int = setting(50_000, "Steps from the one to the other.", at_least=0)
    evaluation_epsilon: float = setting(0.0, "The chance in greedy tests.", at_least=0, at_most=1)
    schedule: ScheduleSettings = group(ScheduleSettings)
    test: GreedySettings = group(GreedySettings)


class EpsilonGreedy(Selector):
    """Each agent takes, with chance ε, any available action, and otherwise the best one."""

    Settings = EpsilonSettings

    def __init__(self, settings: EpsilonSettings) -> None:
        self.settings = settings
        self.schedule = Schedule(
            settings.epsilon_start,
            settings.epsilon_finish,
            settings.epsilon_anneal_time,
            settings.schedule.exploration_schedule,
        )

    def epsilon(self, occasion: Occasion) -> float:
        if occasion.mode == "random":
            return 1.0
        if occasion.mode == "test" and self.settings.test.test_greedy:
            return self.settings.evaluation_epsilon
        return self.schedule(occasion.t_env)

    def select(self, values: np.ndarray, available: np.ndarray, occasion: Occasion) -> np.ndarray:
        if epsilon := self.epsilon(occasion):
            explores = occasion.rng.random((*values.shape[:-1], 1)) < epsilon
            values = np.where(explores, occasion.rng.random(values.shape), values)
        return np.where(available, values, -np.inf).argmax(-1)

    def exploration(self, t_env: int) -> dict[str, float]:
        return {"epsilon": self.schedule(t_env)}
