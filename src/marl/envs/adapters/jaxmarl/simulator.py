"""A ``Game`` for many slots at once, compiled. NumPy arrays go in, and views come out as asked."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from marl.core.readings import join
from marl.core.specs import EnvSpec, Sensor
from marl.envs.adapters.jaxmarl.game import Game, Result
from marl.envs.contract import Actions, View

STARTS_AT_ONCE = 8

Take = Callable[[dict[str, Array]], View]
"""Makes a view of JAX's arrays."""


def to_numpy(arrays: Any) -> Any:
    return jax.tree.map(np.array, arrays)


def in_groups(count: int) -> np.ndarray:
    """``[groups, STARTS_AT_ONCE]`` indices. The last repeats, as a new shape would compile anew."""
    indices = np.arange(count + -count % STARTS_AT_ONCE).clip(max=count - 1)
    return indices.reshape(-1, STARTS_AT_ONCE)


class World(NamedTuple):
    """One episode. Its start has ``fold_in(key, 0)``, and its step t has ``fold_in(key, t)``."""

    state: Any
    key: Array
    steps: Array
    alive: Array  # [A]


class Simulator:
    """Holds no episode, so that training and tests can share one and compile once."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self._blank, view = jax.eval_shape(self._begin, np.uint32(0))
        sensors = [
            Sensor(name, array.shape[1:], "entities" if array.ndim == 3 else "vector")
            for name, array in view.items()
            if name.startswith("obs")
        ]
        state = (Sensor("state", view["state"].shape),) if "state" in view else ()
        self.spec = EnvSpec(len(game.agents), tuple(sensors), game.actions, state)
        self._start = jax.jit(self._begin_in)
        self._step = jax.jit(jax.vmap(self._advance))

    def empty(self, n_slots: int) -> World:
        return jax.tree.map(lambda x: np.zeros((n_slots, *x.shape), x.dtype), self._blank)

    def start(
        self, worlds: World, slots: np.ndarray, seeds: np.ndarray, take: Take = to_numpy
    ) -> tuple[World, View]:
        """``worlds`` with new episodes in ``slots``, and what those show."""
        views = []
        for group in in_groups(len(slots)):
            worlds, view = self._start(worlds, slots[group], seeds[group].astype(np.uint32))
            views.append(take(view))
        return worlds, {k: join([v[k] for v in views])[: len(slots)] for k in views[0]}

    def step(
        self, worlds: World, actions: Actions, live: np.ndarray, take: Take = to_numpy
    ) -> tuple[World, View, Result]:
        """Slots that are not ``live`` stay as they are; their view and result mean nothing."""
        worlds, view, result = self._step(worlds, self.game.writer.write(actions), live)
        return worlds, take(view), to_numpy(result)

    def draw(self, worlds: World, slot: int) -> np.ndarray | None:
        return self.game.draw(jax.tree.map(lambda x: np.asarray(x)[slot], worlds.state))

    def to_arrays(self, worlds: World) -> list[np.ndarray]:
        return [np.array(leaf) for leaf in jax.tree.leaves(worlds)]

    def from_arrays(self, arrays: list[np.ndarray]) -> World:
        return jax.tree.unflatten(jax.tree.structure(self._blank), arrays)

    def _begin(self, seed: Array) -> tuple[World, dict[str, Array]]:
        key, alive = jax.random.PRNGKey(seed), jnp.ones(len(self.game.agents), bool)
        observed, state = self.game.env.reset(jax.random.fold_in(key, 0))
        return World(state, key, jnp.int32(0), alive), self.game.view(observed, state, alive)

    def _begin_in(self, worlds: World, slots: Array, seeds: Array) -> tuple[World, Any]:
        fresh, view = jax.vmap(self._begin)(seeds)
        return jax.tree.map(lambda old, new: old.at[slots].set(new), worlds, fresh), view

    def _advance(self, world: World, actions: list[Array], live: Array) -> tuple[Any, ...]:
        game, steps = self.game, world.steps + 1
        # Not ``step``, which would put the next episode's first observation in place of the last.
        observed, state, rewards, dones, info = game.env.step_env(
            jax.random.fold_in(world.key, steps),
            world.state,
            dict(zip(game.agents, actions, strict=True)),
        )
        alive = game.alive(state, dones, world.alive)
        moved = World(state, world.key, steps, alive)
        kept = jax.tree.map(lambda a, b: jnp.where(live, a, b).astype(b.dtype), moved, world)
        return (
            kept,
            game.view(observed, state, alive),
            game.result(state, steps, rewards, dones, info),
        )
