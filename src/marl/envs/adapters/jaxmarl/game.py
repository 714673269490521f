"""How one copy of a JaxMARL task is read. Its methods are traced, so they hold no state."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import Array

from marl.core.errors import EnvError, SettingError, nearest
from marl.core.specs import ActionSpec
from marl.envs.adapters.actions import ActionWriter
from marl.envs.once import warn_once


class Result(NamedTuple):
    """What one step did."""

    rewards: Array  # [A]: each agent's own
    team_reward: Array
    shaped: Array  # [A]: what the task offers as a hint
    terminated: Array
    truncated: Array
    info: dict[str, Array]  # numbers to log, if the episode ends here


class Game:
    """Any ``MultiAgentEnv``. A subclass says what the package's interface leaves unsaid."""

    shares_reward = False
    """Whether every agent is handed the team's whole reward, which then counts once."""
    is_shaped = False
    """Whether its ``info`` has a ``shaped_reward`` for each agent."""

    def __init__(self, env: Any) -> None:
        self.env, self.agents = env, list(env.agents)
        self.writer = ActionWriter([_modern(env.action_space(agent)) for agent in self.agents])
        kinds = dict.fromkeys(str(agent).rpartition("_")[0] for agent in self.agents)
        if len(kinds) > 1:
            warn_once(f"{', '.join(kinds)} are trained as one team, even if some are opponents.")

    @property
    def actions(self) -> ActionSpec:
        return self.writer.spec

    @staticmethod
    def arguments(given: Mapping[str, Any]) -> dict[str, Any]:
        """The constructor's, from those that a YAML file can hold."""
        return dict(given)

    def view(self, observed: Any, state: Any, alive: Array) -> dict[str, Array]:
        """The contract's ``View`` of one team."""
        allowed = jnp.asarray(self.writer.available())
        if self.actions.kind == "discrete" and (masks := self.masks(state)) is not None:
            allowed &= self._padded(masks) > 0
        shown = {"obs": jnp.where(alive[:, None], self._padded(observed), 0)}
        if "world_state" in observed:
            shown["state"] = jnp.ravel(observed["world_state"]).astype(jnp.float32)
        return shown | {"avail_actions": allowed, "alive": alive, "acts": alive}

    def masks(self, state: Any) -> Any:
        try:
            return self.env.get_avail_actions(state)
        except NotImplementedError:
            return None

    def alive(self, state: Any, dones: Any, before: Array) -> Array:
        """``[A]``. An episode's end marks everyone as done, which is no death."""
        return jnp.where(dones["__all__"], before, ~self._by_agent(dones).astype(bool))

    def out_of_time(self, state: Any, steps: Array) -> Array:
        """For an episode that has just ended: whether it was only cut short."""
        return steps >= getattr(self.env, "max_steps", jnp.inf)

    def info(self, state: Any, info: Mapping[str, Any]) -> dict[str, Array]:
        """Numbers that are given by agent are averaged."""
        leaves = {name: jax.tree.leaves(value) for name, value in info.items()}
        return {name: _flat(value).mean() for name, value in leaves.items() if value}

    def result(self, state: Any, steps: Array, rewards: Any, dones: Any, info: Any) -> Result:
        own, team = self._by_agent(rewards).astype(jnp.float32), jnp.float32(0)
        if self.shares_reward:
            own, team = jnp.zeros_like(own), own[0]
        info = dict(info)
        shaped = jnp.zeros_like(own)
        if self.is_shaped:
            shaped += self._by_agent(info.pop("shaped_reward"))
        over, cut = jnp.reshape(dones["__all__"], ()), self.out_of_time(state, steps)
        return Result(own, team, shaped, over & ~cut, over & cut, self.info(state, info))

    def draw(self, state: Any) -> np.ndarray | None:
        """``state`` holds NumPy arrays."""
        return None

    def _by_agent(self, values: Any) -> Array:
        return jnp.stack([jnp.reshape(values[agent], ()) for agent in self.agents])

    def _padded(self, values: Any) -> Array:
        """``[A, size]``: each agent's arrays flattened, and filled up with zeros."""
        rows = [_flat(jax.tree.leaves(values[agent])) for agent in self.agents]
        return jnp.stack([jnp.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])


def named(what: str, name: Any, known: Mapping[str, Any]) -> Any:
    if not isinstance(name, str) or name not in known:
        hint = f"{nearest(str(name), known)} There are {', '.join(known)}."
        raise SettingError("env_args", f"there is no {what} '{name}'.{hint}")
    return known[name]


def _flat(arrays: list[Any]) -> Array:
    return jnp.concatenate([jnp.ravel(array).astype(jnp.float32) for array in arrays])


def _modern(space: Any) -> spaces.Space:
    """The Gymnasium form of an action space of JaxMARL's."""
    if hasattr(space, "n"):
        return spaces.Discrete(int(space.n))
    if hasattr(space, "num_categories"):
        return spaces.MultiDiscrete(np.asarray(space.num_categories))
    if hasattr(space, "low"):
        low, high = (np.full(space.shape, end, np.float32) for end in (space.low, space.high))
        return spaces.Box(low, high)
    raise EnvError(f"A {type(space).__name__} can't be a JaxMARL task's action space.")
