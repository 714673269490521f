"""What the scenes have in common."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from marl.envs.canvas import PAPER, Canvas, Colour
from marl.envs.contract import Actions
from marl.tasks.scenes.plane import AGENT_RADIUS
from marl.tasks.toolkit.arrays import ArrayEnvironment


class Scene(ArrayEnvironment):
    """Its ``arrays`` hold ``position`` ``[S, N, 2]``, ``heading`` ``[S, A]`` and ``steps``."""

    @abstractmethod
    def succeeded(self, slots: np.ndarray) -> np.ndarray:
        """Whether the teams in ``slots`` have done what they are there for."""

    @abstractmethod
    def scripted_choices(self) -> np.ndarray:
        """``[S, A, branches]``: what a team that sees everything and knows the way would do."""

    def scripted(self) -> Actions:
        return Actions(self.scripted_choices(), np.zeros(self._continuous_shape, np.float32))

    def final_info(self, slots: np.ndarray) -> Sequence[Mapping[str, float]]:
        return [{"success": float(flag)} for flag in self.succeeded(slots)]

    def draw_agent(self, canvas: Canvas, slot: int, agent: int, colour: Colour) -> None:
        place, heading = self.arrays.position[slot, agent], self.arrays.heading[slot, agent]
        canvas.disc(place, AGENT_RADIUS, colour)
        nose = place + AGENT_RADIUS * np.array([math.cos(heading), math.sin(heading)])
        canvas.line(place, nose, PAPER, 3)
