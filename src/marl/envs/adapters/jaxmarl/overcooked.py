"""Overcooked: two cooks make onion soup, and earn 20 for each that they serve."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxmarl.environments.overcooked import overcooked_layouts
from jaxmarl.environments.overcooked.common import OBJECT_TO_INDEX
from jaxmarl.environments.overcooked.overcooked import POT_EMPTY_STATUS, POT_FULL_STATUS

from marl.envs.adapters.jaxmarl.game import Game, named
from marl.envs.canvas import AMBER, BLUE, FAINT, GREEN, INK, RED, Canvas

_NAMES = {index: name for name, index in OBJECT_TO_INDEX.items()}
_WHITE = (255, 255, 255)
_ITEMS = {"onion": AMBER, "plate": _WHITE, "dish": RED}


class Overcooked(Game):
    shares_reward = is_shaped = True

    @staticmethod
    def arguments(given: Mapping[str, Any]) -> dict[str, Any]:
        layout = named("Overcooked layout", given.get("layout", "cramped_room"), overcooked_layouts)
        return {**given, "layout": layout}

    def draw(self, state: Any) -> np.ndarray:
        """Onions are amber, plates white and soups red. The green counter serves."""
        height, width = state.wall_map.shape
        canvas, rim = Canvas(width, height), (len(state.maze_map) - height) // 2
        for y, x in zip(*state.wall_map.nonzero(), strict=True):
            index, _, status = state.maze_map[rim + y, rim + x].tolist()
            name, middle = _NAMES[index], np.array([x, y]) + 0.5
            canvas.square(middle, 0.48, GREEN if name == "goal" else FAINT)
            if name == "pot":
                canvas.disc(middle, 0.4, INK if status else RED)
                onions = f"{POT_EMPTY_STATUS - status}/3"
                canvas.label(middle, onions if status >= POT_FULL_STATUS else str(status), 0.3)
            elif colour := _ITEMS.get(name.removesuffix("_pile")):
                for offset in (-0.2, 0, 0.2) if name.endswith("_pile") else (0,):
                    canvas.disc(middle + offset, 0.18, colour)
        for place, facing, held in zip(
            state.agent_pos, state.agent_dir, state.agent_inv, strict=True
        ):
            canvas.disc(place + 0.5, 0.3, BLUE)
            colour = _ITEMS.get(_NAMES[int(held)])
            canvas.disc(place + 0.5 + 0.3 * facing, 0.17 if colour else 0.07, colour or INK)
        return canvas.pixels()
