"""Rays and grids, laid out as Unity's RayPerceptionSensor and GridSensor lay theirs out."""

import math
from typing import NamedTuple

import numpy as np

from marl.core.compiled import compiled
from marl.tasks.scenes.plane import Room

WALL = 0  # the tag of the room itself
RAY_RADIUS = 0.4  # rays are thick, as Unity's sphere casts are, or far things would slip between


class Fan(NamedTuple):
    """A ray sensor."""

    angles: np.ndarray  # [rays], from the agent's heading
    length: float
    n_tags: int
    n_stacked: int = 3

    @staticmethod
    def of(n_rays: int, degrees: float, length: float, n_tags: int, facing: float = 0) -> "Fan":
        """``n_rays`` that reach ``degrees`` to each side of ``facing``."""
        return Fan(np.radians(facing + np.linspace(-degrees, degrees, n_rays)), length, n_tags)

    @property
    def size(self) -> int:
        return self.n_stacked * len(self.angles) * (self.n_tags + 2)


@compiled()
def cast(
    room: Room,
    fan: Fan,
    position: np.ndarray,
    present: np.ndarray,
    agent: int,
    heading: float,
    readings: np.ndarray,
) -> None:
    """Shift the stacked ``readings`` back by one, and write the newest last.

    A ray reads: the tag that it hit, one-hot; 1 if it hit nothing; the share of its length used.
    """
    width = fan.n_tags + 2
    newest = len(readings) - len(fan.angles) * width
    for i in range(newest):
        readings[i] = readings[i + len(readings) - newest]
    readings[newest:] = 0
    x, y = position[agent]
    for ray, angle in enumerate(fan.angles):
        cos, sin = math.cos(heading + angle), math.sin(heading + angle)
        across = abs((room.width - x if cos > 0 else x) / cos)
        nearest, tag = min(across, abs((room.height - y if sin > 0 else y) / sin)), WALL
        for body in range(len(position)):
            dx, dy = position[body, 0] - x, position[body, 1] - y
            along, aside = dx * cos + dy * sin, dy * cos - dx * sin
            chord = (room.radius[body] + RAY_RADIUS) ** 2 - aside**2
            if present[body] and body != agent and along > 0 and chord >= 0:
                distance = max(along - math.sqrt(chord), 0.0)
                if distance < nearest:
                    nearest, tag = distance, room.tag[body]
        at = newest + ray * width
        readings[at + (tag if nearest <= fan.length else fan.n_tags)] = 1
        readings[at + fan.n_tags + 1] = min(nearest / fan.length, 1.0)


@compiled()
def stamp(grid: np.ndarray, offset: np.ndarray, heading: float, radius: float) -> None:
    """Set the cells of ``grid`` ``[size, size, channels]`` that a disc at ``offset`` touches."""
    cos, sin, middle = math.cos(heading), math.sin(heading), (len(grid) - 1) / 2
    down = middle - (offset[0] * cos + offset[1] * sin)
    across = middle - (offset[1] * cos - offset[0] * sin)
    for row in range(max(int(down - radius), 0), min(int(down + radius) + 2, len(grid))):
        for column in range(max(int(across - radius), 0), min(int(across + radius) + 2, len(grid))):
            dy, dx = max(abs(row - down) - 0.5, 0.0), max(abs(column - across) - 0.5, 0.0)
            if dx * dx + dy * dy < radius * radius:
                grid[row, column] = 255
