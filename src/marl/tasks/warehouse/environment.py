"""The warehouse as an environment: its task names, floor plans and picture."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marl.core.errors import SettingError
from marl.core.settings import setting
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.canvas import AMBER, BLUE, FAINT, GREEN, PAPER, RED, Canvas
from marl.envs.contract import Actions, EnvContext, EnvSettings, View
from marl.envs.lockstep import Outcomes
from marl.tasks.toolkit.arrays import ArrayEnvironment
from marl.tasks.warehouse import rules
from marl.tasks.warehouse.rules import Floor

RACKS = {"tiny": (1, 3), "small": (2, 3), "medium": (2, 5), "large": (3, 5)}  # down, across
RACK_LENGTH = 8
REQUESTS_PER_ROBOT = {"-easy": 2, "": 1, "-hard": 0.5}

_KEY = re.compile(
    rf"(?:rware:)?(?P<name>rware-(?P<size>{'|'.join(RACKS)})-(?P<robots>[1-9]|1[0-9])ag"
    r"(?P<difficulty>-easy|-hard|))(?:-v2)?"
)


class Variant(NamedTuple):
    name: str
    aisles: np.ndarray  # [rows, columns] bool
    n_robots: int
    n_requests: int


def floor_plan(racks_down: int, racks_across: int) -> np.ndarray:
    """Where the aisles are. Racks are two shelves wide; the one above the goals is left out."""
    rack = np.ones((RACK_LENGTH + 1, 3), bool)
    rack[1:, 1:] = False
    aisles = np.pad(np.tile(rack, (racks_down, racks_across)), ((0, 2), (0, 1)), constant_values=1)
    middle = aisles.shape[1] // 2
    aisles[-RACK_LENGTH - 2 :, middle - 1 : middle + 1] = True
    return aisles


def read_key(key: str) -> Variant:
    found = _KEY.fullmatch(key)
    if not found:
        raise SettingError(
            "key",
            f"'{key}' is not a task of env=warehouse. Those are named as in rware-tiny-2ag-v2 or "
            f"rware-small-4ag-hard-v2: a size ({', '.join(RACKS)}) and 1 to 19 robots; -easy or "
            "-hard is optional. For others, use rware through env=gym.",
        )
    aisles, n_robots = floor_plan(*RACKS[found["size"]]), int(found["robots"])
    n_requests = int(n_robots * REQUESTS_PER_ROBOT[found["difficulty"]])
    if n_requests >= (n_shelves := int((~aisles).sum())):
        raise SettingError(
            "key", f"'{key}' has {n_shelves} shelves: too few to keep {n_requests} requested."
        )
    return Variant(found["name"] + "-v2", aisles, n_robots, n_requests)


@dataclass(frozen=True)
class WarehouseSettings(EnvSettings):
    key: str = setting("rware-tiny-2ag-v2", "The task, by its name in rware.")

    def __post_init__(self) -> None:
        read_key(self.key)

    def task(self) -> str:
        return read_key(self.key).name


class Warehouse(ArrayEnvironment):
    """Actions: wait, forward, turn left, turn right, pick up or put down."""

    Settings = WarehouseSettings
    arrays: Floor

    def __init__(self, settings: WarehouseSettings, context: EnvContext) -> None:
        self.variant = variant = read_key(settings.key)
        n_slots = context.n_copies
        spec = EnvSpec(
            n_agents=variant.n_robots,
            sensors=(Sensor("obs", (rules.OBS_SIZE,)),),
            actions=ActionSpec((rules.TOGGLE_LOAD + 1,)),
        )
        robots, cells = (n_slots, variant.n_robots), (n_slots, variant.aisles.size)
        floor = Floor(
            cell=np.zeros(robots, np.int64),
            facing=np.zeros(robots, np.int64),
            loaded=np.zeros(robots, bool),
            robot=np.zeros(cells, np.int8),
            shelf=np.zeros(cells, np.int8),
            steps=np.zeros(n_slots, np.int64),
            dice=np.zeros(n_slots, np.int64),
        )
        super().__init__(spec, n_slots, floor)

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        rules.stock(self.arrays, self.variant.aisles, self.variant.n_requests, slots, seeds)

    def advance(self, actions: Actions) -> Outcomes:
        rewards = rules.work(self.arrays, self.variant.aisles, self.choices(actions))
        late = self.arrays.steps >= rules.TIME_LIMIT
        return Outcomes(rewards, self._no_team_reward, self._nowhere, late)

    def observe(self, slots: np.ndarray) -> View:
        return self.unmasked(rules.look(self.arrays, self.variant.aisles, slots))

    def render(self, slot: int) -> np.ndarray:
        """Requested shelves are green and goals amber; robots are blue, or red when loaded."""
        floor, (rows, columns) = self.arrays, self.variant.aisles.shape
        centres = np.indices((rows, columns)).reshape(2, -1)[::-1].T + 0.5
        canvas = Canvas(columns, rows)
        canvas.grid(columns, rows)
        for goal in rules.goals(self.variant.aisles):
            canvas.square(centres[goal], 0.5, AMBER)
        for centre, shelf in zip(centres, floor.shelf[slot], strict=True):
            if shelf:
                canvas.square(centre, 0.42, GREEN if shelf == rules.REQUESTED else FAINT)
        ways = np.array([(0, -1), (0, 1), (-1, 0), (1, 0)])
        for centre, way, loaded in zip(
            centres[floor.cell[slot]], ways[floor.facing[slot]], floor.loaded[slot], strict=True
        ):
            canvas.disc(centre, 0.34, RED if loaded else BLUE)
            canvas.disc(centre + 0.19 * way, 0.1, PAPER)
        return canvas.pixels()
