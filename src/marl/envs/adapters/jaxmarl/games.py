"""Building a task by its key, with the ``Game`` that knows how to read it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax.numpy as jnp
import jaxmarl
import numpy as np
from jax import Array

from marl.core.errors import MarlError, SettingError, nearest
from marl.core.registry import import_object
from marl.envs.adapters.common import construct
from marl.envs.adapters.jaxmarl.game import Game
from marl.envs.adapters.jaxmarl.overcooked import Overcooked
from marl.envs.adapters.jaxmarl.smax import Smax
from marl.envs.canvas import Canvas


class OvercookedV2(Game):
    shares_reward = is_shaped = True


class Hanabi(Game):
    """Whoever waits has one allowed choice, to pass, and so still sees every turn."""

    shares_reward = True

    def masks(self, state: Any) -> Any:
        return self.env.get_legal_moves(state)


class SwitchRiddle(Game):
    shares_reward = True

    def out_of_time(self, state: Any, steps: Array) -> Array:
        return jnp.bool_(False)  # its deadline is a rule of the riddle


class Particles(Game):
    def draw(self, state: Any) -> np.ndarray:
        reach = max(1.5, float(np.abs(state.p_pos).max()))
        canvas, radii = Canvas(2 * reach, 2 * reach), np.asarray(self.env.rad)
        for body in reversed(range(len(state.p_pos))):  # agents over landmarks
            red, green, blue = map(int, self.env.colour[body])
            canvas.disc(state.p_pos[body] * (1, -1) + reach, radii[body], (red, green, blue))
        return canvas.pixels()


_GAMES: dict[str, type[Game]] = {
    "HeuristicEnemySMAX": Smax,
    "hanabi": Hanabi,
    "overcooked": Overcooked,
    "overcooked_v2": OvercookedV2,
    "switch_riddle": SwitchRiddle,
}


def make_game(key: str, given: Mapping[str, Any]) -> Game:
    known = jaxmarl.registered_envs
    if ":" not in key and key not in known:
        raise SettingError("env_args.key", f"JaxMARL has no task '{key}'.{nearest(key, known)}")
    kind = Particles if key.startswith("MPE_") else _GAMES.get(key, Game)
    factory = import_object(key) if ":" in key else partial(jaxmarl.make, key)
    try:
        return kind(construct(key, factory, kind.arguments(given)))
    except MarlError:
        raise
    except (ImportError, ValueError, AssertionError) as error:  # how it refuses
        raise SettingError("env_args", f"JaxMARL can't build '{key}': {error}") from error
