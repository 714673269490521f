"""Copies of a single-team environment, stepped one after another in this process."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from numbers import Real
from typing import Any

import numpy as np

from marl.core.errors import EnvError
from marl.core.stateful import State
from marl.envs.contract import Actions, View
from marl.envs.lockstep import LockstepEnvironment, Outcomes
from marl.envs.team import Observation, TeamEnv


class Batched(LockstepEnvironment):
    """Gives ``TeamEnv`` copies the rows contract.

    A snapshot is each open episode's seed and actions, which ``restore`` plays again.
    """

    def __init__(self, make: Callable[[], TeamEnv], n_copies: int) -> None:
        with ExitStack() as opened:
            self.copies: list[TeamEnv] = []
            for _ in range(n_copies):
                self.copies.append(make())
                opened.callback(self.copies[-1].close)
            self._opened = opened.pop_all()
        super().__init__(self.copies[0].spec, n_copies)
        self._view = {
            name: np.zeros((n_copies, *shape), dtype)
            for name, (shape, dtype) in self.spec.view_layout().items()
        }
        self._info: list[Mapping[str, Any]] = [{}] * n_copies
        self._episode_seeds = [0] * n_copies
        self._played: list[list[Actions]] = [[] for _ in range(n_copies)]

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            self._episode_seeds[slot], self._played[slot] = seed, []
            self._show(slot, self.copies[slot].reset(seed))

    def advance(self, actions: Actions) -> Outcomes:
        rewards = np.zeros((self.n_slots, self.spec.n_agents), np.float32)
        team_reward = np.zeros(self.n_slots, np.float32)
        terminated, truncated = np.zeros((2, self.n_slots), bool)
        for slot, copy in enumerate(self.copies):
            own = Actions(actions.discrete[slot].copy(), actions.continuous[slot].copy())
            self._played[slot].append(own)
            observation, outcome = copy.step(own)
            self._show(slot, observation)
            if outcome.rewards is not None:
                _write(rewards, slot, outcome.rewards, "rewards")
            team_reward[slot] = outcome.team_reward
            terminated[slot], truncated[slot] = outcome.terminated, outcome.truncated
            self._info[slot] = outcome.info
        return Outcomes(rewards, team_reward, terminated, truncated)

    def observe(self, slots: np.ndarray) -> View:
        return {name: array[slots] for name, array in self._view.items()}

    def final_info(self, slots: np.ndarray) -> Sequence[Mapping[str, float]]:
        return [
            {str(k): float(v) for k, v in self._info[slot].items() if isinstance(v, Real | np.bool)}
            for slot in slots
        ]

    def world(self) -> State:
        return {
            "seeds": list(self._episode_seeds),
            "discrete": [np.array([a.discrete for a in played]) for played in self._played],
            "continuous": [np.array([a.continuous for a in played]) for played in self._played],
        }

    def load_world(self, world: State) -> None:
        self.restart(np.arange(self.n_slots), np.array(world["seeds"]))
        for slot, copy in enumerate(self.copies):
            for parts in zip(world["discrete"][slot], world["continuous"][slot], strict=True):
                self._played[slot].append(Actions(*parts))
                observation, outcome = copy.step(Actions(*parts))
                self._show(slot, observation)
                if outcome.terminated or outcome.truncated:
                    break  # it ignores its seed; stepping past the end is not safe

    def render(self, slot: int) -> np.ndarray | None:
        return self.copies[slot].render()

    def close(self) -> None:
        self._opened.close()

    def _show(self, slot: int, observation: Observation) -> None:
        view = self._view
        for sensors, given in (
            (self.spec.sensors, observation.obs),
            (self.spec.state, observation.state),
        ):
            for sensor in sensors:
                reading = given.get(sensor.name) if isinstance(given, Mapping) else given
                _write(view[sensor.name], slot, reading, sensor.name)
        for name, mask in (
            ("avail_actions", observation.avail_actions),
            ("alive", observation.alive),
            ("acts", observation.acts),
        ):
            if mask is None:
                view[name][slot] = True
            else:
                _write(view[name], slot, mask, name)
        view["acts"][slot] &= view["alive"][slot]


def _write(array: np.ndarray, slot: int, value: Any, name: str) -> None:
    """Store ``value`` in a slot. NumPy would broadcast a wrong shape without a word."""
    expected = array.shape[1:]
    try:
        given = None if value is None else np.asarray(value)
    except ValueError as error:
        raise EnvError(f"The environment's '{name}' is ragged; expected {expected}.") from error
    if given is None or given.shape != expected:
        shown = "is missing" if given is None else f"has shape {given.shape}"
        raise EnvError(f"The environment's '{name}' {shown}, but its spec says {expected}.")
    array[slot] = given
