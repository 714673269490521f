"""SMAX: a team fight against scripted enemies."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxmarl.environments.smax.smax_env import MAP_NAME_TO_SCENARIO

from marl.core.errors import SettingError
from marl.core.specs import ActionSpec
from marl.envs.adapters.jaxmarl.game import Game, named
from marl.envs.canvas import BLUE, FAINT, GREEN, INK, RED, Canvas


class Smax(Game):
    """The reward is the share of the enemies' health that was removed, and 1 for a win."""

    shares_reward = True

    @staticmethod
    def arguments(given: Mapping[str, Any]) -> dict[str, Any]:
        # It indexes its tables of units by arrays, which a list does not allow.
        tables = {
            name: jnp.asarray(value, jnp.float32)
            for name, value in given.items()
            if isinstance(value, list) and not any(isinstance(item, str) for item in value)
        }
        if "scenario" in given:
            tables["scenario"] = named("SMAX map", given["scenario"], MAP_NAME_TO_SCENARIO)
        return {**given, **tables}

    def view(self, observed: Any, state: Any, alive: Array) -> dict[str, Array]:
        view = super().view(observed, state, alive)
        return view | self.sensors(view["obs"])

    def sensors(self, obs: Any) -> dict[str, Any]:
        """From the package's observations, ``[..., A, size]``."""
        return {"obs": obs}

    def alive(self, state: Any, dones: Any, before: Array) -> Array:
        return state.state.unit_alive[: self.env.num_allies]

    def out_of_time(self, state: Any, steps: Array) -> Array:
        allies, enemies = self._survivors(state)
        return (allies > 0) & (enemies > 0)

    def info(self, state: Any, info: Mapping[str, Any]) -> dict[str, Array]:
        allies, enemies = self._survivors(state)
        return {
            "battle_won": (allies > 0) & (enemies == 0),
            "dead_allies": self.env.num_allies - allies,
            "dead_enemies": self.env.num_enemies - enemies,
        }

    def _survivors(self, state: Any) -> tuple[Array, Array]:
        """Of one battle, or of a batch of them."""
        alive, n_allies = state.state.unit_alive, self.env.num_allies
        return alive[..., :n_allies].sum(-1), alive[..., n_allies:].sum(-1)

    def draw(self, state: Any) -> np.ndarray:
        """Allies in blue, each with its kind's letter, its health, and a line to its target."""
        env, units = self.env, state.state
        canvas = Canvas(env.map_width, env.map_height)
        canvas.grid(env.map_width // 4, env.map_height // 4, 4)
        places = units.unit_positions * (1, -1) + (0, env.map_height)
        living = units.unit_alive.nonzero()[0]
        for unit in living:
            if (aim := units.prev_attack_actions[unit] - env.num_movement_actions) >= 0:
                # Enemies count their targets backwards.
                target = env.num_allies + (aim if unit < env.num_allies else -1 - aim)
                canvas.line(places[unit], places[target], INK)
        for unit in living:
            kind, place = int(units.unit_types[unit]), places[unit]
            radius = float(np.asarray(env.unit_type_radiuses)[kind]) + 0.15
            canvas.disc(place, radius, BLUE if unit < env.num_allies else RED)
            canvas.label(place, env.unit_type_shorthands[kind], 0.9)
            start = place - (radius, radius + 0.25)
            health = units.unit_health[unit] / np.asarray(env.unit_type_health)[kind]
            for share, colour in ((1, FAINT), (health, GREEN)):
                canvas.line(start, start + np.array([2 * radius * share, 0]), colour, 2)
        return canvas.pixels()


class SmaxEntities(Smax):
    """The same readings, with a row for each other unit. Row j of the enemies is target j."""

    def __init__(self, env: Any) -> None:
        if (env.observation_type, env.action_type) != ("unit_list", "discrete"):
            raise SettingError("env_args.entities", "it needs SMAX's own observations and actions.")
        super().__init__(env)

    @property
    def actions(self) -> ActionSpec:
        return replace(super().actions, targets="obs_enemies")

    def sensors(self, obs: Any) -> dict[str, Any]:
        n_own, n_friends = len(self.env.own_features), self.env.num_allies - 1
        others = obs[..., :-n_own].reshape(*obs.shape[:-1], n_friends + self.env.num_enemies, -1)
        return {
            "obs": obs[..., -n_own:],
            "obs_allies": others[..., :n_friends, :],
            "obs_enemies": others[..., n_friends:, :],
        }
