"""Choosing an action from action values."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from marl.controllers.base import Situation
from marl.core.schedules import Schedule, Shape
from marl.core.settings import group, setting

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GreedySettings:
    test_greedy: bool = setting(True, "Tests take the best action; if False they explore too.")


@dataclass(frozen=True)
class ScheduleSettings:
    exploration_schedule: Shape = setting("linear", "The curve along which exploration falls.")


class Selector(ABC):
    """Built as ``cls(settings)``."""

    holds: bool = False  # True if it carries a number for each agent from step to step

    @abstractmethod
    def select(self, values: np.ndarray, available: np.ndarray, situation: Situation) -> np.ndarray:
        """``[..., U]`` values and mask to ``[...]`` indices; 0 where nothing is available."""

    def select_holding(
        self, values: np.ndarray, available: np.ndarray, held: np.ndarray, situation: Situation
    ) -> tuple[np.ndarray, np.ndarray]:
        """``select``, where it ``holds``. It also renews ``held`` ``[...]``, which starts at 0."""
        raise NotImplementedError

    def exploration(self, t_env: int) -> dict[str, float]:
        return {}


@dataclass(frozen=True)
class EpsilonSettings:
    epsilon_start: float = setting(
        1.0, "The first chance of a random action.", at_least=0, at_most=1
    )
    epsilon_finish: float = setting(0.05, "The final chance.", at_least=0, at_most=1)
    epsilon_anneal_time: int = setting(50_000, "Steps from the one to the other.", at_least=0)
    exploration_hold: float = setting(
        1.0, "The mean number of steps for which a random action is kept up.", at_least=1
    )
    evaluation_epsilon: float = setting(0.0, "The chance in greedy tests.", at_least=0, at_most=1)
    schedule: ScheduleSettings = group(ScheduleSettings)
    test: GreedySettings = group(GreedySettings)


class EpsilonGreedy(Selector):
    """Each agent takes, with chance ε, any available action, and otherwise the best one."""

    Settings = EpsilonSettings

    def __init__(self, settings: EpsilonSettings) -> None:
        self.settings = settings
        # Holding would go round a subclass's own ``select``.
        self.holds = settings.exploration_hold > 1 and type(self).select is EpsilonGreedy.select
        if settings.exploration_hold > 1 and not self.holds:
            logger.warning(
                "exploration_hold has no effect: %s selects by itself.", type(self).__name__
            )
        self.schedule = Schedule(
            settings.epsilon_start,
            settings.epsilon_finish,
            settings.epsilon_anneal_time,
            settings.schedule.exploration_schedule,
        )

    def epsilon(self, situation: Situation) -> float:
        if situation.mode == "random":
            return 1.0
        if situation.mode == "test" and self.settings.test.test_greedy:
            return self.settings.evaluation_epsilon
        return self.schedule(situation.t_env)

    def select(self, values: np.ndarray, available: np.ndarray, situation: Situation) -> np.ndarray:
        if epsilon := self.epsilon(situation):
            explores = situation.rng.random((*values.shape[:-1], 1)) < epsilon
            values = np.where(explores, situation.rng.random(values.shape), values)
        return np.where(available, values, -np.inf).argmax(-1)

    def select_holding(
        self, values: np.ndarray, available: np.ndarray, held: np.ndarray, situation: Situation
    ) -> tuple[np.ndarray, np.ndarray]:
        """The choice between the best action and a random one is made anew only now and then.

        A share ε of the steps is still random, but they go somewhere instead of dithering, as in
        https://arxiv.org/abs/2006.01782. ``held`` is 1 + the action that is kept up, or -1.
        """
        if situation.mode == "test" and self.settings.test.test_greedy:
            return self.select(values, available, situation), held
        rng, still_allowed = situation.rng, _at(available, np.maximum(held - 1, 0))
        ends = rng.random(held.shape) * self.settings.exploration_hold < 1
        ends |= (held == 0) | ((held > 0) & ~still_allowed)
        explores = rng.random(held.shape) < self.epsilon(situation)
        drawn = np.where(available, rng.random(values.shape), -1).argmax(-1)
        held = np.where(ends, np.where(explores, 1 + drawn, -1), held)
        return np.where(held > 0, held - 1, np.where(available, values, -np.inf).argmax(-1)), held

    def exploration(self, t_env: int) -> dict[str, float]:
        return {"epsilon": self.schedule(t_env)}


def _at(array: np.ndarray, index: np.ndarray) -> np.ndarray:
    return np.take_along_axis(array, index[..., None], -1)[..., 0]
