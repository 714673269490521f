"""Gymnasium observation spaces as sensors.

Every image becomes a sensor of its own. All other readings are joined into one vector, in the
order of ``gymnasium.spaces.flatten``. Unequal agents are padded with zeros.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.core.errors import EnvError
from marl.core.specs import Sensor

Route = tuple[Any, ...]
"""The keys and indices that lead through nested ``Dict`` and ``Tuple`` spaces."""

MASK_KEY = "action_mask"

# By number of axes. Below this height or width, a Box is a table of features.
_SMALLEST_IMAGE = {2: 16, 3: 8}


def leaves(space: spaces.Space, route: Route = ()) -> Iterator[tuple[Route, spaces.Space]]:
    """The simple spaces inside ``space``, in order."""
    if isinstance(space, spaces.Dict):
        for key, inner in space.spaces.items():
            yield from leaves(inner, (*route, key))
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space.spaces):
            yield from leaves(inner, (*route, index))
    else:
        yield route, space


def unsupported(role: str, route: Route, space: object) -> EnvError:
    where = "".join(f"[{key!r}]" for key in route)
    return EnvError(
        f"The {role} space{where} is {space}, which is not supported. Use Box, Discrete, "
        "MultiDiscrete or MultiBinary, alone or inside Dict and Tuple."
    )


def mask_inside(observation: Any) -> Any:
    """The action mask that a ``Dict`` observation carries, if any."""
    return observation.get(MASK_KEY) if isinstance(observation, Mapping) else None


@dataclass(frozen=True)
class _Reading:
    """One simple space of one agent, and where its values go."""

    route: Route
    sensor: str
    shape: tuple[int, ...]  # after conversion
    place: tuple[Any, ...]  # an index into the sensor's array [..., A, *shape]
    convert: Callable[[np.ndarray], np.ndarray]


class ObservationReader:
    """Turns one observation per agent into one array per sensor."""

    def __init__(self, agent_spaces: Sequence[spaces.Space], prefix: str = "obs") -> None:
        self._prefix = prefix
        self._sensors: dict[str, Sensor] = {}
        self._readings = [list(self._lay_out(*seat)) for seat in enumerate(agent_spaces)]
        self.sensors = tuple(self._sensors[name] for name in sorted(self._sensors))

    def read(
        self, observations: Sequence[Any], batch: tuple[int, ...] = ()
    ) -> dict[str, np.ndarray]:
        """Arrays ``[*batch, A, ...]``. An agent whose observation is None reads as zeros."""
        n_agents = len(self._readings)
        if len(observations) != n_agents:
            raise EnvError(f"Got {len(observations)} observations for {n_agents} agents.")
        arrays = {s.name: np.zeros((*batch, n_agents, *s.shape), s.dtype) for s in self.sensors}
        for agent, observation in enumerate(observations):
            if observation is None:
                continue
            for reading in self._readings[agent]:
                try:
                    value = np.asarray(reduce(getitem, reading.route, observation))
                    value = reading.convert(value).reshape(batch + reading.shape)
                    arrays[reading.sensor][reading.place] = value
                except (LookupError, TypeError, ValueError) as error:
                    raise EnvError(
                        f"Agent {agent}'s observation does not fit its space: {error!r}"
                    ) from error
        return arrays

    def read_one(self, observation: Any) -> dict[str, np.ndarray]:
        """Arrays with no agent axis, from a reader of one space."""
        return {name: array[0] for name, array in self.read([observation]).items()}

    def _lay_out(self, agent: int, space: spaces.Space) -> Iterator[_Reading]:
        filled, names = 0, set()
        for route, leaf in leaves(space):
            if route == (MASK_KEY,):
                continue
            if image := _as_image(leaf):
                shape, dtype, convert = image
                name = re.sub(r"\W", "_", "_".join(map(str, (self._prefix, *(route or ["image"])))))
                while name in names:
                    name += "_"
                names.add(name)
                self._make_room(Sensor(name, shape, "image", dtype))
                yield _Reading(route, name, shape, (..., agent, *map(slice, shape)), convert)
            else:
                size, convert = _as_vector(leaf, route)
                start, filled = filled, filled + size
                self._make_room(Sensor(self._prefix, (filled,)))
                place = (..., agent, slice(start, filled))
                yield _Reading(route, self._prefix, (size,), place, convert)

    def _make_room(self, sensor: Sensor) -> None:
        known = self._sensors.get(sensor.name, sensor)
        self._sensors[sensor.name] = Sensor(
            sensor.name,
            tuple(map(max, known.shape, sensor.shape)),
            sensor.kind,
            sensor.dtype if sensor.dtype == known.dtype else "float32",
        )


def _unchanged(value: np.ndarray) -> np.ndarray:
    return value


def _as_image(space: spaces.Space) -> tuple[tuple[int, ...], Any, Callable[..., Any]] | None:
    """Channel-last shape, dtype and conversion, or None if ``space`` is no image."""
    if not isinstance(space, spaces.Box) or len(space.shape) not in _SMALLEST_IMAGE:
        return None
    a, b, c = (*space.shape, 1)[:3]
    channels_first = len(space.shape) == 3 and a != b and (b == c or a < c)
    shape = (b, c, a) if channels_first else (a, b, c)
    if min(shape[:2]) < _SMALLEST_IMAGE[len(space.shape)]:
        return None
    # Networks scale bytes by 255, which would all but erase a grid of zeros and ones.
    dtype = "uint8" if space.dtype == np.uint8 and space.high.max() == 255 else "float32"

    def convert(value: np.ndarray) -> np.ndarray:
        if value.shape[-len(space.shape) :] != space.shape:
            raise ValueError(f"shape {value.shape} is not {space.shape}")
        return np.moveaxis(value, -3, -1) if channels_first else value

    return shape, dtype, convert


def _as_vector(space: spaces.Space, route: Route) -> tuple[int, Callable[..., Any]]:
    """Size and conversion. Discrete values become one-hot."""
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return prod(space.shape), _unchanged
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise unsupported("observation", route, space)
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    starts = np.ravel(space.start)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    meaning = np.concatenate([start + np.arange(n) for start, n in zip(starts, sizes, strict=True)])

    def one_hot(value: np.ndarray) -> np.ndarray:
        hot = value.reshape(-1, len(sizes))[:, owner] == meaning
        if hot.sum() != value.size:
            raise ValueError(f"{value} is not in {space}")
        return hot

    return len(meaning), one_hot
