"""One agent must die on the dragon, so that another can take its key to the door."""

import math
from typing import NamedTuple

import numpy as np

from marl.core.compiled import compiled
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.canvas import AMBER, BLUE, GREEN, INK, RED, Canvas
from marl.envs.contract import Actions, EnvContext, EnvSettings, Staging, View
from marl.envs.lockstep import Outcomes
from marl.tasks.scenes.plane import (
    AGENT_RADIUS,
    CONTROLS,
    STAY,
    TICKS,
    Room,
    bearing,
    drive,
    gap,
    head_for,
    jostle,
    scatter,
)
from marl.tasks.scenes.scene import Scene
from marl.tasks.scenes.sensors import Fan, cast
from marl.tasks.toolkit.dice import below, uniform

N_AGENTS, TIME_LIMIT = 3, 3000
DRAGON, KEY, DOOR, PORTAL = range(N_AGENTS, N_AGENTS + 4)
WIDTH, HEIGHT = 14.0, 14.0
DRAGON_STRIDE = 0.025  # a tick's: it leaves after 55 to 80 decisions
NOBODY = -1
ROOM = Room(
    WIDTH,
    HEIGHT,
    radius=np.array([AGENT_RADIUS] * N_AGENTS + [0.8, 0.6, 1.0, 0.5]),
    tag=np.array([1] * N_AGENTS + [2, 3, 4, 5]),
)
FAN = Fan.of(15, 105, length=20.0, n_tags=6)


class Halls(NamedTuple):
    position: np.ndarray  # [S, N, 2]
    heading: np.ndarray  # [S, A]
    present: np.ndarray  # [S, N] bool; the door goes when it is opened, and the portal when used
    holder: np.ndarray  # [S]: who has the key
    rays: np.ndarray  # [S, A, FAN.size]
    steps: np.ndarray  # [S]
    dice: np.ndarray  # [S]


@compiled()
def _look(room: Room, fan: Fan, halls: Halls, slot: int) -> None:
    position, present = halls.position[slot], halls.present[slot]
    heading, rays = halls.heading[slot], halls.rays[slot]
    for agent in range(N_AGENTS):
        if present[agent]:
            cast(room, fan, position, present, agent, heading[agent], rays[agent])
        else:
            rays[agent] = 0


@compiled()
def _set_up(room: Room, fan: Fan, halls: Halls, slots: np.ndarray, seeds: np.ndarray) -> None:
    """The team starts at one end. The dragon crosses the other, and the door is in a side wall."""
    dice = halls.dice
    for slot, seed in zip(slots, seeds):  # noqa: B905
        dice[slot], halls.steps[slot], halls.holder[slot] = seed, 0, NOBODY
        position = halls.position[slot]
        scatter(room, position, range(N_AGENTS), (1.0, 1.0, WIDTH - 1, 4.0), dice, slot)
        for agent in range(N_AGENTS):
            halls.heading[slot, agent] = math.tau * uniform(dice, slot)
        side = 2 * below(dice, slot, 2) - 1
        position[PORTAL] = WIDTH / 2 + side * (WIDTH / 2 - 1), HEIGHT - 1
        position[DRAGON] = WIDTH / 2 - side * (2 + 3 * uniform(dice, slot)), HEIGHT - 2.5
        position[KEY] = position[DRAGON]
        position[DOOR] = WIDTH * below(dice, slot, 2), 2 + (HEIGHT - 6) * uniform(dice, slot)
        halls.present[slot] = True
        halls.present[slot, KEY] = False
        halls.rays[slot] = 0
        _look(room, fan, halls, slot)


@compiled()
def _tick(room: Room, halls: Halls, slot: int, choices: np.ndarray) -> None:
    position, present = halls.position[slot], halls.present[slot]
    for agent in range(N_AGENTS):
        if present[agent]:
            drive(position, halls.heading[slot], agent, CONTROLS[choices[agent]])
    jostle(room, position, present, N_AGENTS)
    if present[DRAGON]:
        angle = bearing(position, DRAGON, position[PORTAL, 0], position[PORTAL, 1])
        position[DRAGON, 0] += DRAGON_STRIDE * math.cos(angle)
        position[DRAGON, 1] += DRAGON_STRIDE * math.sin(angle)
        position[KEY] = position[DRAGON]
    for agent in range(N_AGENTS):
        if not present[agent]:
            continue
        if present[DRAGON] and gap(room, position, agent, DRAGON) < 0:
            present[agent], present[DRAGON], present[KEY] = False, False, True
        elif present[KEY] and gap(room, position, agent, KEY) < 0:
            present[KEY], halls.holder[slot] = False, agent
        elif halls.holder[slot] == agent and gap(room, position, agent, DOOR) < 0:
            present[DOOR] = False
    if present[DRAGON] and gap(room, position, DRAGON, PORTAL) < 0:
        present[DRAGON] = present[PORTAL] = False


@compiled()
def _play(room: Room, fan: Fan, halls: Halls, choices: np.ndarray) -> None:
    for slot in range(len(choices)):
        for _ in range(TICKS):
            _tick(room, halls, slot, choices[slot])
        halls.steps[slot] += 1
        _look(room, fan, halls, slot)


class Dungeon(Scene):
    """The team earns 1 when the key reaches the door, and no more. Sized as DungeonEscape."""

    arrays: Halls
    staging = Staging("Dungeon", flat_sensors=(("rays", FAN.size), ("vector_has_key", 1)))

    def __init__(self, settings: EnvSettings, context: EnvContext) -> None:
        n = context.n_copies
        halls = Halls(
            position=np.zeros((n, len(ROOM.tag), 2)),
            heading=np.zeros((n, N_AGENTS)),
            present=np.zeros((n, len(ROOM.tag)), bool),
            holder=np.zeros(n, np.int64),
            rays=np.zeros((n, N_AGENTS, FAN.size), np.float32),
            steps=np.zeros(n, np.int64),
            dice=np.zeros(n, np.int64),
        )
        spec = EnvSpec(N_AGENTS, (Sensor("obs", (FAN.size + 1,)),), ActionSpec((len(CONTROLS),)))
        super().__init__(spec, n, halls)

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        _set_up(ROOM, FAN, self.arrays, slots, seeds)

    def advance(self, actions: Actions) -> Outcomes:
        halls = self.arrays
        _play(ROOM, FAN, halls, self.choices(actions).clip(0, len(CONTROLS) - 1))
        escaped = self.succeeded(self._every_slot)
        over = escaped | ~halls.present[:, PORTAL]
        truncated = (halls.steps >= TIME_LIMIT) & ~over
        return Outcomes(self._no_rewards, escaped.astype(np.float32), over, truncated)

    def observe(self, slots: np.ndarray) -> View:
        halls = self.arrays
        alive = halls.present[slots, :N_AGENTS]
        has_key = halls.holder[slots, None] == np.arange(N_AGENTS)
        obs = np.concatenate([halls.rays[slots], has_key[..., None]], -1, dtype=np.float32)
        allowed = alive[..., None] | (np.arange(len(CONTROLS)) == STAY)
        return {"obs": obs, "avail_actions": allowed, "alive": alive, "acts": alive}

    def succeeded(self, slots: np.ndarray) -> np.ndarray:
        return ~self.arrays.present[slots, DOOR]

    def scripted_choices(self) -> np.ndarray:
        """All go for the dragon, then for its key. Then the holder alone goes to the door."""
        position, heading, _, holder, *_ = self.arrays
        goal = np.where(holder[:, None] == NOBODY, position[:, KEY], position[:, DOOR])
        choices = head_for(position[:, :N_AGENTS], heading, goal[:, None])
        moves = (holder[:, None] == NOBODY) | (holder[:, None] == np.arange(N_AGENTS))
        return np.where(moves & self.arrays.present[:, :N_AGENTS], choices, STAY)[..., None]

    def render(self, slot: int) -> np.ndarray:
        """The dragon in red, its portal in black, the door in green, and the key in amber."""
        canvas = Canvas(WIDTH, HEIGHT)
        canvas.grid(7, 7, 2.0)
        position, present = self.arrays.position[slot], self.arrays.present[slot]
        for body, colour in ((DOOR, GREEN), (PORTAL, INK), (DRAGON, RED), (KEY, AMBER)):
            if present[body] or body in (DOOR, PORTAL):
                canvas.disc(position[body], ROOM.radius[body], colour)
        for agent in present[:N_AGENTS].nonzero()[0]:
            colour = AMBER if self.arrays.holder[slot] == agent else BLUE
            self.draw_agent(canvas, slot, agent, colour)
        return canvas.pixels()
