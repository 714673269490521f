"""Predators and prey on a grid, by the rules of the DCG paper. https://arxiv.org/abs/1910.00091

Two predators beside a prey that both choose to catch earn 10, and all three leave. One that
tries alone costs the team 2. While the others explore, catching is a loss on average.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marl.core.compiled import compiled
from marl.core.errors import SettingError
from marl.core.settings import setting
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.canvas import AMBER, BLUE, Canvas
from marl.envs.contract import Actions, EnvContext, EnvSettings, View
from marl.envs.lockstep import Outcomes
from marl.tasks.toolkit.arrays import ArrayEnvironment
from marl.tasks.toolkit.dice import below

TIME_LIMIT = 200
SIGHT = 2  # cells each way
CAUGHT, MISSED = 10.0, -2.0
MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
STAY, CATCH = 4, 5
FREE, PREDATOR, PREY, WALL = range(4)


class Ground(NamedTuple):
    """The state of S worlds. The first A animals are the predators, and the rest their prey."""

    cells: np.ndarray  # [S, side, side] int8, with a rim of WALL as deep as SIGHT
    places: np.ndarray  # [S, 2 A, 2] int64
    present: np.ndarray  # [S, 2 A] bool
    steps: np.ndarray  # [S] int64
    dice: np.ndarray  # [S] int64


@compiled()
def release(ground: Ground, slots: np.ndarray, seeds: np.ndarray) -> None:
    cells, places, present, steps, dice = ground
    side, n_animals = cells.shape[1] - 2 * SIGHT, places.shape[1]
    for i, slot in enumerate(slots):
        dice[slot], steps[slot] = seeds[i], 0
        for y in range(side):
            for x in range(side):
                cells[slot, SIGHT + y, SIGHT + x] = FREE
        for animal in range(n_animals):
            y = x = 0
            while cells[slot, y, x] != FREE:
                y, x = SIGHT + below(dice, slot, side), SIGHT + below(dice, slot, side)
            cells[slot, y, x] = PREDATOR if 2 * animal < n_animals else PREY
            places[slot, animal, 0], places[slot, animal, 1], present[slot, animal] = y, x, True


@compiled()
def beside(ground: Ground, slot: int, animal: int, way: int) -> int:
    y, x = ground.places[slot, animal, 0], ground.places[slot, animal, 1]
    return ground.cells[slot, y + MOVES[way, 0], x + MOVES[way, 1]]


@compiled()
def move(ground: Ground, slot: int, animal: int, way: int) -> None:
    if beside(ground, slot, animal, way) == FREE:
        cells, place = ground.cells[slot], ground.places[slot, animal]
        kind, cells[place[0], place[1]] = cells[place[0], place[1]], FREE
        place[0], place[1] = place[0] + MOVES[way, 0], place[1] + MOVES[way, 1]
        cells[place[0], place[1]] = kind


@compiled()
def remove(ground: Ground, slot: int, animal: int) -> None:
    ground.present[slot, animal] = False
    ground.cells[slot, ground.places[slot, animal, 0], ground.places[slot, animal, 1]] = FREE


@compiled()
def shuffle(order: np.ndarray, dice: np.ndarray, slot: int) -> None:
    for i in range(len(order)):
        j = below(dice, slot, i + 1)
        order[i] = order[j]
        order[j] = i


@compiled()
def chase(ground: Ground, actions: np.ndarray) -> np.ndarray:
    """The predators move in a random order, and then each prey is caught or moves. ``[S]``."""
    _, places, present, steps, dice = ground
    n_slots, n = actions.shape
    rewards, order, found = (
        np.zeros(n_slots, np.float32),
        np.zeros(n, np.int64),
        np.zeros(4, np.int64),
    )
    for slot in range(n_slots):
        shuffle(order, dice, slot)
        for hunter in order:
            if present[slot, hunter] and 0 <= actions[slot, hunter] < STAY:
                move(ground, slot, int(hunter), actions[slot, hunter])
        shuffle(order, dice, slot)
        for i in order:
            prey = n + i
            if not present[slot, prey]:
                continue
            count = 0
            for agent in range(n):
                away = abs(places[slot, agent, 0] - places[slot, prey, 0])
                away += abs(places[slot, agent, 1] - places[slot, prey, 1])
                if present[slot, agent] and actions[slot, agent] == CATCH and away == 1:
                    found[count], count = agent, count + 1
            if count >= 2:
                rewards[slot] += CAUGHT
                remove(ground, slot, prey)
                for catcher in range(count):
                    remove(ground, slot, found[catcher])
                continue
            rewards[slot] += MISSED * count
            count = 0
            for way in range(4):
                if beside(ground, slot, prey, way) == FREE:
                    found[count], count = way, count + 1
            if count:
                move(ground, slot, prey, found[below(dice, slot, count)])
        steps[slot] += 1
    return rewards


@compiled()
def look(ground: Ground, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Predators and prey in the cells in sight, ``[R, A, 50]``; and the actions allowed."""
    n, side = ground.places.shape[1] // 2, 2 * SIGHT + 1
    obs = np.zeros((len(slots), n, 2 * side * side), np.float32)
    available = np.zeros((len(slots), n, CATCH + 1), np.bool_)
    for i, slot in enumerate(slots):
        for agent in range(n):
            available[i, agent, STAY] = True
            if not ground.present[slot, agent]:
                continue
            y, x = ground.places[slot, agent, 0] - SIGHT, ground.places[slot, agent, 1] - SIGHT
            for cell in range(side * side):
                kind = ground.cells[slot, y + cell // side, x + cell % side]
                obs[i, agent, 2 * cell], obs[i, agent, 2 * cell + 1] = (
                    kind == PREDATOR,
                    kind == PREY,
                )
            for way in range(4):
                available[i, agent, way] = beside(ground, slot, agent, way) == FREE
                available[i, agent, CATCH] |= beside(ground, slot, agent, way) == PREY
    return obs, available


@dataclass(frozen=True)
class HuntSettings(EnvSettings):
    n_agents: int = setting(8, "How many predators, and prey.", at_least=2, at_most=100)
    size: int = setting(10, "Cells along a side.", at_least=2, at_most=100)

    def __post_init__(self) -> None:
        if 2 * self.n_agents > self.size**2:
            raise SettingError("size", "the animals would not fit.", also=["n_agents"])

    def task(self) -> str:
        return f"hunt-{self.size}x{self.size}-{self.n_agents}"


class Hunt(ArrayEnvironment):
    """Actions: right, down, left, up, stay, catch. It ends when no two predators are left."""

    Settings = HuntSettings
    arrays: Ground

    def __init__(self, settings: HuntSettings, context: EnvContext) -> None:
        n_slots, n, side = context.n_copies, settings.n_agents, settings.size + 2 * SIGHT
        spec = EnvSpec(
            n_agents=n,
            sensors=(Sensor("obs", (2 * (2 * SIGHT + 1) ** 2,)),),
            actions=ActionSpec((CATCH + 1,)),
        )
        cells = np.full((n_slots, side, side), WALL, np.int8)
        animals = np.zeros((n_slots, 2 * n, 2), np.int64), np.zeros((n_slots, 2 * n), bool)
        super().__init__(spec, n_slots, Ground(cells, *animals, *np.zeros((2, n_slots), np.int64)))

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        release(self.arrays, slots, seeds)

    def advance(self, actions: Actions) -> Outcomes:
        rewards = chase(self.arrays, self.choices(actions))
        over = self.arrays.present[:, : self.spec.n_agents].sum(1) < 2
        return Outcomes(self._no_rewards, rewards, over, self.arrays.steps >= TIME_LIMIT)

    def observe(self, slots: np.ndarray) -> View:
        obs, available = look(self.arrays, slots)
        alive = self.arrays.present[slots, : self.spec.n_agents]
        return {"obs": obs, "avail_actions": available, "alive": alive, "acts": alive}

    def render(self, slot: int) -> np.ndarray:
        """Predators are blue squares, and prey amber discs."""
        cells = self.arrays.cells[slot, SIGHT:-SIGHT, SIGHT:-SIGHT]
        canvas = Canvas(*cells.shape)
        canvas.grid(*cells.shape)
        for y, x in np.argwhere(cells == PREDATOR):
            canvas.square((x + 0.5, y + 0.5), 0.36, BLUE)
        for y, x in np.argwhere(cells == PREY):
            canvas.disc((x + 0.5, y + 0.5), 0.3, AMBER)
        return canvas.pixels()
