"""The base of tasks whose whole state is a few arrays."""

from typing import Any

import numpy as np

from marl.core.errors import CheckpointError, EnvError
from marl.core.specs import EnvSpec
from marl.core.stateful import State
from marl.envs.contract import Actions, View
from marl.envs.lockstep import LockstepEnvironment


class ArrayEnvironment(LockstepEnvironment):
    """Keeps its state in ``arrays``: a named tuple of ``[S, ...]`` arrays, changed in place.

    Compiled code checks no index, so every shape that comes from outside is checked here.
    """

    def __init__(self, spec: EnvSpec, n_slots: int, arrays: Any) -> None:
        super().__init__(spec, n_slots)
        self.arrays = arrays
        team = (n_slots, spec.n_agents)
        self._discrete_shape = (*team, len(spec.actions.branches))
        self._continuous_shape = (*team, spec.actions.continuous)
        self._everyone = np.ones(team, bool)
        self._everything = np.ones((*team, spec.actions.n_choices), bool)
        self._no_rewards = np.zeros(team, np.float32)
        self._no_team_reward = np.zeros(n_slots, np.float32)

    def choices(self, actions: Actions) -> np.ndarray:
        """The first discrete branch, ``[S, A]`` int64."""
        return np.ascontiguousarray(self.branches(actions)[:, :, 0], np.int64)

    def branches(self, actions: Actions) -> np.ndarray:
        """Every discrete branch, ``[S, A, branches]``."""
        _check_shape(actions.discrete, self._discrete_shape, "discrete")
        return actions.discrete

    def amounts(self, actions: Actions) -> np.ndarray:
        """The continuous part, ``[S, A, size]`` float32."""
        _check_shape(actions.continuous, self._continuous_shape, "continuous")
        return np.ascontiguousarray(actions.continuous, np.float32)

    def unmasked(self, obs: np.ndarray, sensor: str = "obs") -> View:
        """The view of teams in which nobody dies and every action is allowed."""
        everyone, everything = self._everyone[: len(obs)], self._everything[: len(obs)]
        return {sensor: obs, "avail_actions": everything, "alive": everyone, "acts": everyone}

    def world(self) -> State:
        return {name: array.copy() for name, array in self.arrays._asdict().items()}

    def load_world(self, world: State) -> None:
        own = self.arrays._asdict()
        if any(np.shape(world.get(name, ())) != array.shape for name, array in own.items()):
            raise CheckpointError("The saved episodes are of another task or number of copies.")
        for name, array in own.items():
            array[...] = world[name]


def _check_shape(given: np.ndarray, expected: tuple[int, ...], part: str) -> None:
    if given.shape != expected:
        raise EnvError(f"Got {part} actions of shape {given.shape}; expected {expected}.")
