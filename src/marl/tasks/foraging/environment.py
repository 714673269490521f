"""Foraging as an environment: its task names and picture."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marl.core.errors import SettingError
from marl.core.settings import setting
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.canvas import BLUE, RED, Canvas
from marl.envs.contract import Actions, EnvContext, EnvSettings, View
from marl.envs.lockstep import Outcomes
from marl.tasks.foraging.rules import LOAD, Meadow, forage, look, scatter
from marl.tasks.toolkit.arrays import ArrayEnvironment

_KEY = re.compile(
    r"(?:lbforaging:)?(?P<name>Foraging(?P<partial>-2s)?-(?P<size>[5-9]|1[0-9])x(?P=size)"
    r"-(?P<players>[2-9])p-(?P<foods>[1-4])f(?P<coop>-coop)?)(?:-v3)?"
)


class Variant(NamedTuple):
    name: str
    size: int
    n_players: int
    n_foods: int
    sight: int
    coop: bool  # every food is as heavy as a food may be


def read_key(key: str) -> Variant:
    found = _KEY.fullmatch(key)
    if not found:
        raise SettingError(
            "key",
            f"'{key}' is not a task of env=foraging. Those are named as in "
            "Foraging-2s-8x8-2p-2f-coop-v3: a square grid of side 5 to 19, 2 to 9 players and "
            "1 to 4 foods; -2s and -coop are optional. For others, use lbforaging through env=gym.",
        )
    size, n_players, n_foods = (int(found[part]) for part in ("size", "players", "foods"))
    sight = 2 if found["partial"] else size
    return Variant(found["name"] + "-v3", size, n_players, n_foods, sight, bool(found["coop"]))


@dataclass(frozen=True)
class ForagingSettings(EnvSettings):
    key: str = setting("Foraging-8x8-2p-2f-coop-v3", "The task, by its name in lbforaging.")

    def __post_init__(self) -> None:
        read_key(self.key)

    def task(self) -> str:
        return read_key(self.key).name


class Foraging(ArrayEnvironment):
    """Actions: wait, north, south, west, east, load. One that can't be done is a wait."""

    Settings = ForagingSettings
    arrays: Meadow

    def __init__(self, settings: ForagingSettings, context: EnvContext) -> None:
        self.variant = variant = read_key(settings.key)
        n_slots = context.n_copies
        spec = EnvSpec(
            n_agents=variant.n_players,
            sensors=(Sensor("obs", (3 * (variant.n_foods + variant.n_players),)),),
            actions=ActionSpec((LOAD + 1,)),
        )
        meadow = Meadow(
            players=np.zeros((n_slots, variant.n_players, 3), np.int64),
            foods=np.zeros((n_slots, variant.n_foods, 3), np.int64),
            worth=np.zeros(n_slots, np.int64),
            steps=np.zeros(n_slots, np.int64),
        )
        super().__init__(spec, n_slots, meadow)

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        scatter(self.arrays, self.variant.size, self.variant.coop, slots, seeds)

    def advance(self, actions: Actions) -> Outcomes:
        rewards, cleared, late = forage(self.arrays, self.variant.size, self.choices(actions))
        return Outcomes(rewards, self._no_team_reward, cleared, late)

    def observe(self, slots: np.ndarray) -> View:
        return self.unmasked(look(self.arrays, self.variant.sight, slots))

    def render(self, slot: int) -> np.ndarray:
        """Players are blue squares and foods red discs, each with its level."""
        size = self.variant.size
        canvas = Canvas(size, size)
        canvas.grid(size, size)
        for things, shape, colour in (
            (self.arrays.foods, canvas.disc, RED),
            (self.arrays.players, canvas.square, BLUE),
        ):
            for row, column, level in things[slot]:
                if level:
                    shape((column + 0.5, row + 0.5), 0.38, colour)
                    canvas.label((column + 0.5, row + 0.5), str(level), 0.55)
        return canvas.pixels()
