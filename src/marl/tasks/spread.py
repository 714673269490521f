"""Cooperative navigation, by the rules of mpe2's simple_spread.

A agents are to cover A landmarks without bumping into each other. At each step an agent gets

    -(Σ over landmarks of the distance to the nearest agent + the agents that it touches) / 2.
"""

from dataclasses import dataclass
from math import exp, log1p, sqrt
from typing import NamedTuple

import numpy as np

from marl.core.compiled import compiled
from marl.core.settings import setting
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.canvas import BLUE, INK, Canvas
from marl.envs.contract import Actions, EnvContext, EnvSettings, View
from marl.envs.lockstep import Outcomes
from marl.tasks.toolkit.arrays import ArrayEnvironment
from marl.tasks.toolkit.dice import centred

TIME_LIMIT = 25
TIME_STEP = 0.1
DAMPING = 0.25  # the share of its speed that an agent loses in a step
RADIUS = 0.15
STIFFNESS, SOFTNESS = 100.0, 1e-3  # contact force = STIFFNESS · softplus of the overlap
THRUSTS = 5.0 * np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])  # of each action


class Plane(NamedTuple):
    """The state of S worlds."""

    position: np.ndarray  # [S, A, 2] float64
    velocity: np.ndarray  # [S, A, 2] float64
    landmarks: np.ndarray  # [S, A, 2] float64
    steps: np.ndarray  # [S] int64


@compiled()
def scatter(plane: Plane, slots: np.ndarray, seeds: np.ndarray) -> None:
    dice = seeds.copy()
    for i, slot in enumerate(slots):
        plane.steps[slot] = 0
        for agent in range(plane.position.shape[1]):
            for axis in range(2):
                plane.position[slot, agent, axis] = centred(dice, i)
                plane.landmarks[slot, agent, axis] = centred(dice, i)
                plane.velocity[slot, agent, axis] = 0.0


@compiled()
def distance(these: np.ndarray, those: np.ndarray, slot: int, this: int, that: int) -> float:
    x, y = these[slot, this, 0] - those[slot, that, 0], these[slot, this, 1] - those[slot, that, 1]
    return sqrt(x * x + y * y)


@compiled()
def glide(plane: Plane, force: np.ndarray) -> np.ndarray:
    """Step every slot under the thrusts in ``force`` ``[S, A, 2]``; returns rewards ``[S, A]``."""
    position, velocity, landmarks, steps = plane
    n_slots, n_agents, _ = position.shape
    rewards = np.empty((n_slots, n_agents), np.float32)
    for slot in range(n_slots):
        for agent in range(n_agents):
            for other in range(agent + 1, n_agents):
                away = distance(position, position, slot, agent, other)
                overlap = (2 * RADIUS - away) / SOFTNESS
                if overlap > -50 and away > 0:  # further apart, the force is below 1e-22
                    push = STIFFNESS * SOFTNESS * (max(overlap, 0) + log1p(exp(-abs(overlap))))
                    for axis in range(2):
                        part = (position[slot, agent, axis] - position[slot, other, axis]) / away
                        force[slot, agent, axis] += push * part
                        force[slot, other, axis] -= push * part
        for agent in range(n_agents):
            for axis in range(2):
                position[slot, agent, axis] += velocity[slot, agent, axis] * TIME_STEP
                velocity[slot, agent, axis] *= 1 - DAMPING
                velocity[slot, agent, axis] += force[slot, agent, axis] * TIME_STEP

        uncovered = 0.0
        for landmark in range(n_agents):
            nearest = np.inf
            for agent in range(n_agents):
                nearest = min(nearest, distance(position, landmarks, slot, agent, landmark))
            uncovered += nearest
        for agent in range(n_agents):
            touched = 0
            for other in range(n_agents):
                away = distance(position, position, slot, agent, other)
                touched += other != agent and away < 2 * RADIUS
            rewards[slot, agent] = -(uncovered + touched) / 2
        steps[slot] += 1
    return rewards


@compiled()
def look(plane: Plane, slots: np.ndarray) -> np.ndarray:
    """Observations ``[R, A, 6 A]``.

    An agent's velocity and position, the way to each landmark and to each other agent, and two
    zeros for each other agent, where mpe2 puts messages that are never sent.
    """
    position, velocity, landmarks, _ = plane
    n_agents = position.shape[1]
    obs = np.zeros((len(slots), n_agents, 6 * n_agents), np.float32)
    for i, slot in enumerate(slots):
        for agent in range(n_agents):
            for axis in range(2):
                own = position[slot, agent, axis]
                obs[i, agent, axis], obs[i, agent, 2 + axis] = velocity[slot, agent, axis], own
                for other in range(n_agents):
                    obs[i, agent, 4 + 2 * other + axis] = landmarks[slot, other, axis] - own
                    if other != agent:
                        at = 4 + 2 * (n_agents + other - (other > agent))
                        obs[i, agent, at + axis] = position[slot, other, axis] - own
    return obs


@dataclass(frozen=True)
class SpreadSettings(EnvSettings):
    n_agents: int = setting(3, "How many agents, and landmarks.", at_least=1, at_most=100)
    continuous_actions: bool = setting(False, "Take five amounts of thrust in place of one choice.")

    def task(self) -> str:
        return f"spread-{self.n_agents}{'-continuous' if self.continuous_actions else ''}"


class Spread(ArrayEnvironment):
    """Actions: nothing, left, right, down, up. Continuous ones run from off (-1) to full (1)."""

    Settings = SpreadSettings
    arrays: Plane

    def __init__(self, settings: SpreadSettings, context: EnvContext) -> None:
        n_slots, n_agents, n_thrusts = context.n_copies, settings.n_agents, len(THRUSTS)
        continuous = settings.continuous_actions
        spec = EnvSpec(
            n_agents=n_agents,
            sensors=(Sensor("obs", (6 * n_agents,)),),
            actions=ActionSpec(continuous=n_thrusts) if continuous else ActionSpec((n_thrusts,)),
        )
        position, velocity, landmarks = np.zeros((3, n_slots, n_agents, 2))
        plane = Plane(position, velocity, landmarks, np.zeros(n_slots, np.int64))
        super().__init__(spec, n_slots, plane)

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        scatter(self.arrays, slots, seeds)

    def advance(self, actions: Actions) -> Outcomes:
        if self.spec.actions.continuous:
            # An amount a is the share (a + 1) / 2 of a thrust; opposite thrusts cancel the 1.
            force = self.amounts(actions).clip(-1, 1) @ THRUSTS / 2
        else:
            force = THRUSTS.take(self.choices(actions), axis=0)
        rewards = glide(self.arrays, force)
        late = self.arrays.steps >= TIME_LIMIT
        return Outcomes(rewards, self._no_team_reward, self._nowhere, late)

    def observe(self, slots: np.ndarray) -> View:
        return self.unmasked(look(self.arrays, slots))

    def render(self, slot: int) -> np.ndarray:
        """Agents are blue and landmarks dark. The view widens when an agent strays."""
        agents, landmarks = self.arrays.position[slot], self.arrays.landmarks[slot]
        reach = max(1.5, np.abs(agents).max() + RADIUS)
        canvas = Canvas(2 * reach, 2 * reach)
        for places, radius, colour in ((agents, RADIUS, BLUE), (landmarks, RADIUS / 3, INK)):
            for x, y in places:
                canvas.disc((reach + x, reach - y), radius, colour)
        return canvas.pixels()
