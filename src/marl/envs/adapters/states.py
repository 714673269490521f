"""A global state as sensors, whether or not its space is declared."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.core.errors import EnvError
from marl.envs.adapters.images import Layout
from marl.envs.adapters.observations import ObservationReader


class StateReader:
    """For an array, or dicts and tuples of them. In a dict by agent, absent agents read zero."""

    def __init__(
        self, example: Any, declared: Any, agents: Sequence[Any], layout: Layout | None
    ) -> None:
        if isinstance(declared, Mapping) and not isinstance(declared, spaces.Space):
            declared = spaces.Dict(dict(declared))
        is_dict = isinstance(example, Mapping)
        # A Box is often inherited from the class whose state was an array.
        fits = isinstance(declared, spaces.Dict) if is_dict else declared is not None
        self._inferred = not fits or callable(declared)
        self.space = _space_of(example, "state()") if self._inferred else declared
        self._agents: set[Any] = set()
        if is_dict and example and set(example) <= set(agents):
            if self._inferred:  # those yet to join are taken to be like the first
                first = next(iter(self.space.values()))
                self.space = spaces.Dict([(a, self.space.spaces.get(a, first)) for a in agents])
            self._agents = set(agents)
        self._reader = ObservationReader([self.space], "state", layout)
        self.sensors = self._reader.sensors

    def read(self, state: Any) -> dict[str, np.ndarray]:
        if isinstance(state, Mapping) and isinstance(self.space, spaces.Dict):
            if self._inferred and (new := state.keys() - self.space.keys()):
                raise EnvError(
                    f"state() has gained the key {new.pop()!r}. It must keep its first keys."
                )
            return self._reader.read_one(state, absent=self._agents - state.keys())
        return self._reader.read_one(state)


def _space_of(value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        keys = sorted(value, key=str)  # the order in which it was filled may change
        return spaces.Dict([(key, _space_of(value[key], f"{name}[{key!r}]")) for key in keys])
    if not isinstance(value, str):
        with suppress(TypeError, ValueError):  # it is ragged, or holds no numbers
            return spaces.Box(-np.inf, np.inf, np.asarray(value, np.float32).shape)
    if isinstance(value, list | tuple):
        return spaces.Tuple([_space_of(one, f"{name}[{i}]") for i, one in enumerate(value)])
    raise EnvError(f"{name} is a {type(value).__name__}, but a state must hold numbers.")
