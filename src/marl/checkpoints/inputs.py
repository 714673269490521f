"""Checking the arrays that a caller hands to a policy. A is the number of agents."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from marl.core.errors import MarlError
from marl.core.specs import EnvSpec
from marl.envs.contract import View


class InputError(MarlError, ValueError):
    """An array is not what a policy takes."""


def numbers(value: Any, name: str) -> np.ndarray:
    """``value`` as a float64 array of any shape, every number of which fits a float32."""
    if value is None:
        raise InputError(f"'{name}' is missing.")
    try:
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"'{name}' must be an array of numbers, in rows of one length.") from None
    if not (np.abs(array) <= np.finfo(np.float32).max).all():
        raise InputError(f"'{name}' holds NaN, null, infinity or a number too large for float32.")
    return array


def shaped(value: Any, name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A copy of ``value`` in ``dtype``. Nothing is broadcast, wrapped or cut to a whole number."""
    array = numbers(value, name)
    if array.shape != shape:
        raise InputError(f"'{name}' has shape {list(array.shape)}; expected {list(shape)}.")
    with np.errstate(invalid="ignore"):
        typed = array.astype(dtype)
    if typed.dtype.kind != "f" and (typed != array).any():
        fitting = {"b": "true and false, or 1 and 0", "u": "whole numbers from 0 to 255"}
        raise InputError(f"'{name}' must hold {fitting.get(typed.dtype.kind, 'whole numbers')}.")
    return typed


def counted_in(obs: Any, spec: EnvSpec) -> EnvSpec:
    """``spec``, with as many agents, entities and targets as ``obs`` has.

    What else is wrong with ``obs`` is left for ``team_view`` to say.
    """
    readings, sensors, actions = _by_sensor(obs, spec), [], spec.actions
    shapes = {name: numbers(reading, name).shape for name, reading in readings.items()}
    for sensor in spec.sensors:
        if sensor.kind == "entities" and len(shape := shapes[sensor.name]) == 3:
            if sensor.name == actions.targets:
                n_choices = actions.n_choices - sensor.shape[0] + shape[1]
                actions = replace(actions, branches=(n_choices,))
            sensor = replace(sensor, shape=(shape[1], sensor.shape[1]))
        sensors.append(sensor)
    n_agents = next((shape[0] for shape in shapes.values() if shape and shape[0]), spec.n_agents)
    return replace(spec, n_agents=n_agents, sensors=tuple(sensors), actions=actions)


def team_view(
    spec: EnvSpec, obs: Any, avail_actions: Any = None, alive: Any = None, acts: Any = None
) -> View:
    """One team's sensors and masks, each ``[A, ...]``, as an environment would show them."""
    names = [sensor.name for sensor in spec.sensors]
    readings, layout = _by_sensor(obs, spec), spec.view_layout()
    view = {name: shaped(readings[name], name, *layout[name]) for name in names}
    for name, mask in (("avail_actions", avail_actions), ("alive", alive), ("acts", acts)):
        view[name] = np.ones(*layout[name]) if mask is None else shaped(mask, name, *layout[name])
    view["acts"] &= view["alive"]
    for name in names:
        view[name][~view["alive"]] = 0
    return view


def _by_sensor(obs: Any, spec: EnvSpec) -> Mapping[str, Any]:
    names = [sensor.name for sensor in spec.sensors]
    readings = obs if isinstance(obs, Mapping) else dict.fromkeys(names[:1], obs)
    if set(readings) != set(names):
        raise InputError(f"'obs' must map each of these sensors to its array: {', '.join(names)}.")
    return readings
