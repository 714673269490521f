"""SMAX with its step in numba, which on a CPU is far quicker than JAX's.

Maps, unit tables and the start of every episode still come from the package.
"""

from typing import Any

import jax
import numpy as np

from marl.core.errors import SettingError
from marl.envs.adapters.jaxmarl.game import Result
from marl.envs.adapters.jaxmarl.simulator import Simulator, World, in_groups
from marl.envs.adapters.jaxmarl.smax import Smax
from marl.envs.adapters.jaxmarl.smax_rules import Battles, Rules, look, play
from marl.envs.contract import Actions, View

_COPIED = {
    "action_type": "discrete",
    "observation_type": "unit_list",
    "use_self_play_reward": False,
}


class SmaxCopy(Simulator):
    """Its views are NumPy's to begin with, so there is nothing to ``take``."""

    game: Smax

    def __init__(self, game: Smax) -> None:
        env = game.env
        for name, value in _COPIED.items():
            if getattr(env, name) != value:
                raise SettingError(
                    f"env_args.kwargs.{name}",
                    "only the package has this: set env_args.compiled=False.",
                )
        super().__init__(game)
        self._rules = _rules_of(env)
        self._fresh = jax.jit(jax.vmap(lambda seed: self._begin(seed)[0]))

    def start(
        self, worlds: World, slots: np.ndarray, seeds: np.ndarray, take: Any = None
    ) -> tuple[World, View]:
        leaves = jax.tree.leaves(worlds)
        for group in in_groups(len(slots)):
            fresh = jax.tree.leaves(self._fresh(seeds[group].astype(np.uint32)))
            for old, new in zip(leaves, fresh, strict=True):
                old[slots[group]] = new
        return worlds, self._view(worlds, slots)

    def step(
        self, worlds: World, actions: Actions, live: np.ndarray, take: Any = None
    ) -> tuple[World, View, Result]:
        env, units, n = self.game.env, worlds.state.state, self._rules.n_allies
        # Compiled code checks no index.
        choices = actions.discrete.reshape(len(live), n).clip(0, self.spec.actions.n_choices - 1)
        before = units.unit_health[:, n:].copy()
        steps: Any = worlds.steps
        steps[live] += 1
        keys = np.asarray(worlds.key)
        play(self._rules, _battles(worlds), live.nonzero()[0], keys, steps, choices)

        info = self.game.info(worlds.state, {})
        harm = (before - units.unit_health[:, n:]) / self._rules.health[units.unit_types[:, n:]]
        reward = harm.mean(1) + np.float32(env.won_battle_bonus) * info["battle_won"]
        undecided = self.game.out_of_time(worlds.state, steps)
        nothing: Any = np.zeros((len(live), n), np.float32)
        late = undecided & (steps > env.max_steps)
        result = Result(nothing, reward, nothing, ~undecided, late, info)
        return worlds, self._view(worlds, np.arange(len(live))), result

    def _view(self, worlds: World, slots: np.ndarray) -> View:
        env, rows, n = self.game.env, len(slots), self._rules.n_allies
        obs = np.zeros((rows, n, env.obs_size), np.float32)
        state = np.zeros((rows, env.state_size), np.float32)
        allowed = np.zeros((rows, n, self.spec.actions.n_choices), bool)
        battles = _battles(worlds)
        look(self._rules, battles, slots, obs, state, allowed)
        alive = battles.alive[slots, :n]
        rest = {"state": state, "avail_actions": allowed, "alive": alive, "acts": alive}
        return self.game.sensors(obs) | rest


def _rules_of(env: Any) -> Rules:
    tables = "velocities attacks attack_ranges sight_ranges radiuses health weapon_cooldowns"
    by_kind = [np.array(getattr(env, f"unit_type_{name}"), np.float32) for name in tables.split()]
    if any(table.shape != (env.unit_type_bits,) for table in by_kind) or (
        env.scenario is not None and np.max(env.scenario) >= env.unit_type_bits
    ):
        raise SettingError("env_args.kwargs", "each unit_type_ list needs an entry for each kind.")
    speed, damage, reach, sight, radius, health, reload = by_kind
    return Rules(
        n_allies=int(env.num_allies),
        size=np.array([env.map_width, env.map_height], np.float32),
        ticks=int(env.world_steps_per_env_step),
        seconds=float(env.time_per_step),
        speed=speed,
        damage=damage,
        reach=reach,
        sight=sight,
        radius=radius,
        health=health,
        reload=reload,
        walls_kill=bool(env.walls_cause_death),
        shows_enemy_actions=bool(env.see_enemy_actions),
        enemies_shoot=bool(env.enemy_shoots),
        enemies_aim_at_random=env.attack_mode == "random",
    )


def _battles(worlds: World) -> Battles:
    units, enemies = worlds.state.state, worlds.state.enemy_policy_state
    return Battles(
        position=units.unit_positions,
        alive=units.unit_alive,
        health=units.unit_health,
        kind=units.unit_types,
        cooldown=units.unit_weapon_cooldowns,
        heading=units.prev_movement_actions,
        shot=units.prev_attack_actions,
        goal=enemies.default_target,
        prey=enemies.last_attacked_enemy,
    )
