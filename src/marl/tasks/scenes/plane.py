"""Discs that move in a room. Its corner is the origin, and a heading is an angle from the x axis.

The functions work on one area: ``position`` is ``[N, 2]`` for its N bodies, the agents first.
"""

import math
from typing import NamedTuple

import numpy as np

from marl.core.compiled import compiled
from marl.tasks.toolkit.dice import uniform

TICKS = 5  # of physics to a decision, as with Unity's default DecisionRequester
STRIDE, TURN = 0.2, math.radians(6)  # a tick's
SIDESTEP = 0.75  # of a stride
AGENT_RADIUS = 0.5
STAY, FORWARD, BACK, TURN_LEFT, TURN_RIGHT, STEP_LEFT, STEP_RIGHT = range(7)
# What each of those asks for: ahead, to the left, and anticlockwise.
CONTROLS = np.array(
    [(0, 0, 0), (1, 0, 0), (-1, 0, 0), (0, 0, 1), (0, 0, -1), (0, 1, 0), (0, -1, 0)], np.float64
)


class Room(NamedTuple):
    """What every area of a scene has in common."""

    width: float
    height: float
    radius: np.ndarray  # [N]
    tag: np.ndarray  # [N] int64: what a sensor takes each body for


@compiled()
def drive(
    position: np.ndarray, heading: np.ndarray, agent: int, controls: np.ndarray
) -> tuple[float, float]:
    """Move an agent for one tick. Returns how far it went along each axis."""
    heading[agent] = (heading[agent] + TURN * controls[2]) % math.tau
    ahead, left = STRIDE * controls[0], STRIDE * SIDESTEP * controls[1]
    cos, sin = math.cos(heading[agent]), math.sin(heading[agent])
    dx, dy = ahead * cos - left * sin, ahead * sin + left * cos
    position[agent, 0] += dx
    position[agent, 1] += dy
    return dx, dy


@compiled()
def gap(room: Room, position: np.ndarray, one: int, other: int) -> float:
    """The distance between two bodies' edges; below zero where they overlap."""
    dx, dy = position[one, 0] - position[other, 0], position[one, 1] - position[other, 1]
    return math.sqrt(dx * dx + dy * dy) - room.radius[one] - room.radius[other]


@compiled()
def bearing(position: np.ndarray, body: int, x: float, y: float) -> float:
    return math.atan2(y - position[body, 1], x - position[body, 0])


@compiled()
def part(room: Room, position: np.ndarray, one: int, other: int, share: float) -> None:
    """Undo an overlap. ``one`` gives way by ``share`` of it, and ``other`` by the rest."""
    depth = -gap(room, position, one, other)
    if depth > 0:
        angle = bearing(position, other, position[one, 0], position[one, 1])
        for axis, along in enumerate((math.cos(angle), math.sin(angle))):
            position[one, axis] += share * depth * along
            position[other, axis] -= (1 - share) * depth * along


@compiled()
def confine(room: Room, position: np.ndarray, body: int) -> None:
    for axis, side in enumerate((room.width, room.height)):
        radius = room.radius[body]
        position[body, axis] = min(max(position[body, axis], radius), side - radius)


@compiled()
def jostle(room: Room, position: np.ndarray, present: np.ndarray, n_agents: int) -> None:
    """Keep the agents out of each other and inside the walls."""
    for agent in range(n_agents):
        for other in range(agent):
            if present[agent] and present[other]:
                part(room, position, agent, other, 0.5)
    for agent in range(n_agents):
        confine(room, position, agent)


@compiled()
def scatter(
    room: Room,
    position: np.ndarray,
    bodies: range,
    within: tuple[float, float, float, float],
    dice: np.ndarray,
    slot: int,
) -> None:
    """Put each body at random ``within`` left, bottom, right and top, clear of all earlier ones."""
    left, bottom, right, top = within
    for body in bodies:
        is_clear = False
        while not is_clear:
            position[body, 0] = left + (right - left) * uniform(dice, slot)
            position[body, 1] = bottom + (top - bottom) * uniform(dice, slot)
            is_clear = True
            for earlier in range(body):
                is_clear &= gap(room, position, body, earlier) > 0


def turns_to(position: np.ndarray, heading: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """The angles ``[...]``, from -π to π, by which agents at ``[..., 2]`` would face ``goals``."""
    dx, dy = np.moveaxis(goals - position, -1, 0)
    return (np.arctan2(dy, dx) - heading + np.pi) % math.tau - np.pi


def head_for(position: np.ndarray, heading: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """For scripted teams: the action ``[...]`` that takes each agent towards its goal."""
    turn = turns_to(position, heading, goals)
    aimed = np.abs(turn) <= 0.6 * TICKS * TURN
    return np.where(aimed, FORWARD, np.where(turn > 0, TURN_LEFT, TURN_RIGHT))
