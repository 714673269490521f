"""The arrays through which copies of a ``TeamEnv`` take actions and report, a slot each."""

from math import prod

import numpy as np

from marl.core.errors import EnvError
from marl.core.specs import EnvSpec
from marl.envs.contract import Actions, View
from marl.envs.lockstep import Outcomes
from marl.envs.team import Observation, Outcome, checked, readings

_CACHE_LINE = 64


class Board:
    """All arrays lie in one ``buffer``, which processes may share."""

    def __init__(self, spec: EnvSpec, n_slots: int, buffer: memoryview | None = None) -> None:
        self.spec = spec
        self.n_slots = n_slots
        if buffer is None:
            buffer = memoryview(bytearray(self.n_bytes(spec, n_slots)))
        self._arrays: dict[str, np.ndarray] = {}
        offset = 0
        for name, (shape, dtype) in _layout(spec).items():
            flat = np.frombuffer(buffer, dtype, n_slots * prod(shape), offset)
            self._arrays[name] = flat.reshape(n_slots, *shape)
            offset += _padded_size(n_slots, shape, dtype)
        self._shown = tuple(spec.view_layout())

    @staticmethod
    def n_bytes(spec: EnvSpec, n_slots: int) -> int:
        return sum(_padded_size(n_slots, *entry) for entry in _layout(spec).values())

    def release(self) -> None:
        """Let go of the buffer: shared memory can't be closed while arrays point into it."""
        self._arrays.clear()

    # What the batch does.

    def post(self, slots: np.ndarray, actions: Actions) -> None:
        self._arrays["discrete"][slots] = actions.discrete
        self._arrays["continuous"][slots] = actions.continuous

    def view(self, slots: np.ndarray) -> View:
        return {name: self._arrays[name][slots] for name in self._shown}

    def outcomes(self) -> Outcomes:
        return Outcomes(*(self._arrays[name].copy() for name in Outcomes._fields))

    # What a copy does.

    def actions(self, slot: int) -> Actions:
        arrays = self._arrays
        return Actions(arrays["discrete"][slot].copy(), arrays["continuous"][slot].copy())

    def show(self, slot: int, observation: Observation) -> None:
        if not isinstance(observation, Observation):
            raise EnvError(f"Expected a marl.Observation, not {type(observation).__name__}.")
        arrays, spec = self._arrays, self.spec
        given = readings(observation.obs, spec.sensors, (spec.n_agents,))
        if spec.state:
            given |= readings(observation.state, spec.state)
        for name, reading in given.items():
            arrays[name][slot] = reading
        self._write(slot, "avail_actions", observation.avail_actions, default=True)
        self._write(slot, "alive", observation.alive, default=True)
        self._write(slot, "acts", observation.acts, default=True)
        if observation.alive is not None:
            dead = ~arrays["alive"][slot]
            for name in ("acts", *(sensor.name for sensor in spec.sensors)):
                arrays[name][slot, dead] = 0

    def score(self, slot: int, outcome: Outcome) -> None:
        self._write(slot, "rewards", outcome.rewards)
        self._write(slot, "team_reward", outcome.team_reward)
        self._write(slot, "terminated", outcome.terminated)
        self._write(slot, "truncated", outcome.truncated)

    def _write(self, slot: int, name: str, value: object, default: bool = False) -> None:
        array = self._arrays[name]
        if array.ndim == 1 and isinstance(value, (float, bool)):  # the usual case needs no check
            array[slot] = value
        else:
            array[slot] = default if value is None else checked(value, array.shape[1:], name)


def _layout(spec: EnvSpec) -> dict[str, tuple[tuple[int, ...], str]]:
    return {
        **spec.view_layout(),
        "discrete": ((spec.n_agents, len(spec.actions.branches)), "int64"),
        "continuous": ((spec.n_agents, spec.actions.continuous), "float32"),
        "rewards": ((spec.n_agents,), "float32"),
        "team_reward": ((), "float32"),
        "terminated": ((), "bool"),
        "truncated": ((), "bool"),
    }


def _padded_size(n_slots: int, shape: tuple[int, ...], dtype: str) -> int:
    size = n_slots * prod(shape) * np.dtype(dtype).itemsize
    return size + -size % _CACHE_LINE
