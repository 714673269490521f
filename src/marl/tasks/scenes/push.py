"""Blocks that move only under one, two or three agents must all be pushed to the room's rim."""

import math
from typing import NamedTuple

import numpy as np

from marl.core.compiled import compiled
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.canvas import AMBER, BLUE, INK, PAPER, RED, Canvas
from marl.envs.contract import Actions, EnvContext, EnvSettings, Staging, View
from marl.envs.lockstep import Outcomes
from marl.tasks.scenes.plane import (
    AGENT_RADIUS,
    CONTROLS,
    TICKS,
    Room,
    bearing,
    drive,
    gap,
    head_for,
    jostle,
    part,
    scatter,
)
from marl.tasks.scenes.scene import Scene
from marl.tasks.scenes.sensors import WALL, stamp
from marl.tasks.toolkit.dice import uniform

N_AGENTS, TIME_LIMIT = 3, 1000
SIDE, RIM = 16.0, 2.0
# By body: how many must push it at once, which is also what it earns.
WEIGHT = np.array([0] * N_AGENTS + [3, 2, 2, 1, 1, 1, 1])
HURRY = 0.5 / TIME_LIMIT  # what each decision costs
REACH = 0.3  # the gap across which a block can still be pushed
CELLS = 20
GOAL, AGENT, BLOCK = 1, 2, 3  # channels; a block of weight w sets w of them, from BLOCK on
N_CHANNELS = BLOCK + N_AGENTS
ROOM = Room(
    SIDE,
    SIDE,
    radius=np.where(WEIGHT, 0.4 + 0.2 * WEIGHT, AGENT_RADIUS),
    tag=np.where(WEIGHT, BLOCK, AGENT),
)
_RIM_COLOUR = (196, 226, 204)


class Yards(NamedTuple):
    position: np.ndarray  # [S, N, 2]
    heading: np.ndarray  # [S, A]
    present: np.ndarray  # [S, N] bool; a block goes when it reaches the rim
    steps: np.ndarray  # [S]
    dice: np.ndarray  # [S]


@compiled()
def _depth(x: float, y: float) -> float:
    """The distance from the nearest wall; below zero outside the room."""
    return min(x, y, SIDE - x, SIDE - y)


@compiled()
def _set_up(room: Room, yards: Yards, slots: np.ndarray, seeds: np.ndarray) -> None:
    for slot, seed in zip(slots, seeds):  # noqa: B905
        yards.dice[slot], yards.steps[slot], yards.present[slot] = seed, 0, True
        for bodies, edge in ((range(N_AGENTS), 1.0), (range(N_AGENTS, len(WEIGHT)), RIM + 1.5)):
            within = edge, edge, SIDE - edge, SIDE - edge
            scatter(room, yards.position[slot], bodies, within, yards.dice, slot)
        for agent in range(N_AGENTS):
            yards.heading[slot, agent] = math.tau * uniform(yards.dice, slot)


@compiled()
def _shove(room: Room, position: np.ndarray, block: int, strides: np.ndarray) -> bool:
    """If enough agents walk into a block, it goes along with their mean stride."""
    n_pushing, x, y = 0, 0.0, 0.0
    for agent in range(N_AGENTS):
        if gap(room, position, agent, block) < REACH:
            angle = bearing(position, agent, position[block, 0], position[block, 1])
            dx, dy = strides[agent]
            if dx * math.cos(angle) + dy * math.sin(angle) > 0:
                n_pushing, x, y = n_pushing + 1, x + dx, y + dy
    if n_pushing >= WEIGHT[block]:
        position[block, 0] += x / n_pushing
        position[block, 1] += y / n_pushing
    return n_pushing >= WEIGHT[block]


@compiled()
def _play(room: Room, yards: Yards, choices: np.ndarray) -> None:
    strides = np.zeros((N_AGENTS, 2))
    for slot in range(len(choices)):
        position, present = yards.position[slot], yards.present[slot]
        for _ in range(TICKS):
            for agent in range(N_AGENTS):
                controls = CONTROLS[choices[slot, agent]]
                strides[agent] = drive(position, yards.heading[slot], agent, controls)
            for block in range(N_AGENTS, len(WEIGHT)):
                if not present[block]:
                    continue
                if _shove(room, position, block, strides):
                    for other in range(N_AGENTS, len(WEIGHT)):  # no block can push another
                        if present[other] and other != block:
                            part(room, position, block, other, 1.0)
                for agent in range(N_AGENTS):
                    part(room, position, agent, block, 1.0)
                present[block] = _depth(position[block, 0], position[block, 1]) > RIM
            jostle(room, position, present, N_AGENTS)
        yards.steps[slot] += 1


@compiled()
def _look(room: Room, yards: Yards, slots: np.ndarray) -> np.ndarray:
    """``[slots, A, CELLS, CELLS, channels]``: a grid around each agent, which turns with it."""
    grids = np.zeros((len(slots), N_AGENTS, CELLS, CELLS, N_CHANNELS), np.uint8)
    for i, slot in enumerate(slots):
        position = yards.position[slot]
        for agent in range(N_AGENTS):
            grid, heading, (x, y) = grids[i, agent], yards.heading[slot, agent], position[agent]
            cos, sin = math.cos(heading), math.sin(heading)
            for row in range(CELLS):
                for column in range(CELLS):
                    # The cells are unit squares, and the first row is the farthest ahead.
                    ahead, left = (CELLS - 1) / 2 - row, (CELLS - 1) / 2 - column
                    depth = _depth(x + ahead * cos - left * sin, y + ahead * sin + left * cos)
                    if -1 <= depth < RIM:
                        grid[row, column, WALL if depth < 0 else GOAL] = 255
            for body in range(len(WEIGHT)):
                if yards.present[slot, body] and body != agent:
                    channels = grid[..., room.tag[body] : room.tag[body] + max(WEIGHT[body], 1)]
                    stamp(channels, position[body] - position[agent], heading, room.radius[body])
    return grids


class Push(Scene):
    """The team earns each block's weight, 11 in all. It has PushBlockCollab's sizes."""

    arrays: Yards
    staging = Staging("Push", png=True)

    def __init__(self, settings: EnvSettings, context: EnvContext) -> None:
        n = context.n_copies
        yards = Yards(
            position=np.zeros((n, len(WEIGHT), 2)),
            heading=np.zeros((n, N_AGENTS)),
            present=np.zeros((n, len(WEIGHT)), bool),
            steps=np.zeros(n, np.int64),
            dice=np.zeros(n, np.int64),
        )
        grid = Sensor("obs_image_0", (CELLS, CELLS, N_CHANNELS), "image", "uint8")
        super().__init__(EnvSpec(N_AGENTS, (grid,), ActionSpec((len(CONTROLS),))), n, yards)

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        _set_up(ROOM, self.arrays, slots, seeds)

    def advance(self, actions: Actions) -> Outcomes:
        yards = self.arrays
        before = yards.present @ WEIGHT
        _play(ROOM, yards, self.choices(actions).clip(0, len(CONTROLS) - 1))
        left = yards.present @ WEIGHT
        reward = (before - left - HURRY).astype(np.float32)
        truncated = (yards.steps >= TIME_LIMIT) & (left > 0)
        return Outcomes(self._no_rewards, reward, left == 0, truncated)

    def observe(self, slots: np.ndarray) -> View:
        return self.unmasked(_look(ROOM, self.arrays, slots), "obs_image_0")

    def succeeded(self, slots: np.ndarray) -> np.ndarray:
        return self.arrays.present[slots] @ WEIGHT == 0

    def scripted_choices(self) -> np.ndarray:
        """All walk into one block after another, the lightest first, from the room's middle."""
        position, heading, present, steps, _ = self.arrays
        chosen = len(WEIGHT) - 1 - present[:, ::-1].argmax(1)
        block = position[self._every_slot, chosen]
        # Agents on opposite sides of a block would hold it still for ever, so they gather anew.
        goal = np.where(steps[:, None] % 50 < 10, SIDE / 2, block)
        return head_for(position[:, :N_AGENTS], heading, goal[:, None])[..., None]

    def render(self, slot: int) -> np.ndarray:
        """The rim in green, and each block with its weight."""
        canvas, middle = Canvas(SIDE, SIDE), (SIDE / 2, SIDE / 2)
        canvas.square(middle, SIDE / 2, _RIM_COLOUR)
        canvas.square(middle, SIDE / 2 - RIM, PAPER)
        for body in self.arrays.present[slot].nonzero()[0]:
            if weight := WEIGHT[body]:
                place = self.arrays.position[slot, body]
                canvas.disc(place, ROOM.radius[body], (AMBER, RED, INK)[weight - 1])
                canvas.label(place, str(weight), 0.9)
            else:
                self.draw_agent(canvas, slot, body, BLUE)
        return canvas.pixels()
