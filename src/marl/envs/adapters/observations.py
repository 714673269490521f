"""Gymnasium observation spaces as sensors.

Every image becomes a sensor of its own. All other readings are joined into one vector, in the
order of ``gymnasium.spaces.flatten``. Unequal agents are padded with zeros.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.core.errors import EnvError, SettingError
from marl.core.specs import Sensor
from marl.core.words import counted
from marl.envs.adapters.images import Layout, as_image, has_a_layout, tell_guess
from marl.envs.adapters.sizes import MAX_IMAGE_NUMBERS, MAX_WIDTH, require_at_most, width

Route = tuple[Any, ...]
"""The keys and indices that lead through nested ``Dict`` and ``Tuple`` spaces."""

MASK_KEY = "action_mask"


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


def named(role: str, route: Route) -> str:
    """What a message calls one part of a space."""
    return f"{role} space" + "".join(f"[{key!r}]" for key in route)


def unsupported(role: str, route: Route, space: object) -> EnvError:
    return EnvError(
        f"The {named(role, route)} is {space}, which is not supported. Use Box, Discrete, "
        "MultiDiscrete or MultiBinary, alone or inside Dict and Tuple."
    )


def require_use_of(layout: Layout | None, read: Sequence[spaces.Space]) -> None:
    """Refuse a layout that applies to none of the spaces that are ``read``."""
    # Earlier records are given flat_stacks whatever their spaces.
    if layout not in (None, "flat_stacks") and not any(
        has_a_layout(leaf, layout) for space in read for _, leaf in leaves(space)
    ):
        raise SettingError("env_args.image_layout", "this task shows no Box of three axes or more.")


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

    def __init__(
        self,
        agent_spaces: Sequence[spaces.Space],
        prefix: str = "obs",
        layout: Layout | None = None,
    ) -> None:
        self._prefix, self._layout = prefix, layout
        self._role = "observation" if prefix == "obs" else prefix
        self._sensors: dict[str, Sensor] = {}
        self._readings = [list(self._lay_out(*seat)) for seat in enumerate(agent_spaces)]
        self.sensors = tuple(self._sensors[name] for name in sorted(self._sensors))
        shapes = {space.shape if isinstance(space, spaces.Box) else () for space in agent_spaces}
        self._is_one_vector = [*map(len, shapes)] == [1] and len(self.sensors) == 1

    def read(
        self, observations: Sequence[Any], batch: tuple[int, ...] = (), absent: Collection[Any] = ()
    ) -> dict[str, np.ndarray]:
        """Arrays ``[*batch, A, ...]``. Observations of None and ``absent`` keys read as zeros."""
        n_agents = len(self._readings)
        if len(observations) != n_agents:
            raise EnvError(
                f"Got {counted(len(observations), 'observation')} for {counted(n_agents, 'agent')}."
            )
        if self._is_one_vector and not batch:  # the usual case is one call
            with suppress(TypeError, ValueError, OverflowError):  # then the long way says why
                (sensor,) = self.sensors
                if (joined := np.array(observations, sensor.dtype)).shape[1:] == sensor.shape:
                    return {sensor.name: joined}
        arrays = {s.name: np.zeros((*batch, n_agents, *s.shape), s.dtype) for s in self.sensors}
        for agent, observation in enumerate(observations):
            if observation is None:
                continue
            for reading in self._readings[agent]:
                if absent and reading.route[0] in absent:
                    continue
                try:
                    value = np.asarray(reduce(getitem, reading.route, observation))
                    value = reading.convert(value).reshape(batch + reading.shape)
                    arrays[reading.sensor][reading.place] = value
                except (LookupError, TypeError, ValueError, OverflowError) as error:
                    whose = f"Agent {agent}'s" if self._prefix == "obs" else "The"
                    raise EnvError(
                        f"{whose} {self._role} does not fit its space: {error!r}"
                    ) from error
        return arrays

    def read_one(self, observation: Any, absent: Collection[Any] = ()) -> dict[str, np.ndarray]:
        """Arrays with no agent axis, from a reader of one space."""
        return {name: array[0] for name, array in self.read([observation], (), absent).items()}

    def _lay_out(self, agent: int, space: spaces.Space) -> Iterator[_Reading]:
        filled, names, widths = 0, set(), {}
        for route, leaf in leaves(space):
            if route == (MASK_KEY,):
                continue
            where, image = named(self._role, route), as_image(leaf, self._layout)
            if self._layout in (None, "flat_stacks"):
                tell_guess(where, leaf, image)
            if image:
                require_at_most(MAX_IMAGE_NUMBERS, {where: width(leaf)}, "Scale the image down.")
                name = re.sub(r"\W", "_", "_".join(map(str, (self._prefix, *(route or ["image"])))))
                while name in names:
                    name += "_"
                names.add(name)
                self._make_room(Sensor(name, image.shape, "image", image.dtype))
                place = (..., agent, *map(slice, image.shape))
                yield _Reading(route, name, image.shape, place, image.convert)
            else:
                convert = _vector_conversion(leaf, self._role, route)
                size = widths[where] = width(leaf)
                start, filled = filled, filled + size
                self._make_room(Sensor(self._prefix, (filled,)))
                place = (..., agent, slice(start, filled))
                yield _Reading(route, self._prefix, (size,), place, convert)
        advice = "A discrete value takes a number for each choice; in a Box it takes one."
        require_at_most(MAX_WIDTH, widths, advice)

    def _make_room(self, sensor: Sensor) -> None:
        known = self._sensors.get(sensor.name, sensor)
        self._sensors[sensor.name] = Sensor(
            sensor.name,
            tuple(map(max, known.shape, sensor.shape)),
            sensor.kind,
            sensor.dtype if sensor.dtype == known.dtype else "float32",
        )


def _vector_conversion(space: spaces.Space, role: str, route: Route) -> Callable[..., Any]:
    """Discrete values become one-hot."""
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return np.asarray
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise unsupported(role, route, space)
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)
    starts, n_choices = np.ravel(space.start).astype(np.int64), width(space)
    offsets = np.cumsum(sizes) - sizes

    def one_hot(value: np.ndarray) -> np.ndarray:
        chosen = value.reshape(-1, len(sizes)) - starts
        if not ((chosen >= 0) & (chosen < sizes) & (chosen % 1 == 0)).all():
            raise ValueError(f"{value} is not in {space}")
        hot = np.zeros((len(chosen), n_choices), bool)
        hot[np.arange(len(chosen))[:, None], offsets + chosen.astype(np.int64)] = True
        return hot

    return one_hot
