"""Checking a checkpoint's manifest, before anything is built to its sizes."""

import json
from math import prod
from typing import Any

from marl.core.specs import MAX_ACTION_WIDTH, ActionSpec, EnvSpec
from marl.core.teams import behaviour_key

_MAX_AGENTS = 2**16
_MAX_VALUES = 2**30  # in one sensor's readings for one step of a team


def whole(value: Any, name: str, least: int = 0, most: int = 2**63 - 1) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r:.40}")
    return value


def score(value: Any) -> float | None:
    """NaN counts as untested, since it can't be ranked."""
    if value is not None and type(value) not in (int, float):
        raise ValueError(f"test_return must be a number, not {value!r:.40}")
    return None if value is None or value != value else float(value)


def behaviours(names: Any) -> tuple[str, ...]:
    """They name folders, so none may lead out of the checkpoint."""
    if type(names) is not list or not all(name and name == behaviour_key(name) for name in names):
        raise ValueError(f"behaviours must be a list of plain names, not {names!r:.40}")
    return tuple(names)


def spec(data: Any) -> EnvSpec:
    found = EnvSpec.from_dict(data)
    written = json.loads(json.dumps(found.to_dict()))
    if any(data.get(key, []) != value for key, value in written.items()):  # as "12" read as (1, 2)
        raise ValueError("spec has an entry of the wrong type, or lacks one")
    whole(found.n_agents, "n_agents", 1, _MAX_AGENTS)
    _check_actions(found.actions)
    for sensor in found.sensors + found.state:
        _check_shape(sensor.name, (found.n_agents, *sensor.shape))
        if sensor.dtype not in ("float32", "uint8"):
            raise ValueError(f"sensor '{sensor.name}' has the type {sensor.dtype!r:.40}")
    names = [sensor.name for sensor in found.sensors + found.state]
    for wiring in found.wiring:
        _check_actions(wiring.actions)
        for name, shape in wiring.inputs:
            if name not in names or not isinstance(wiring.name, str):
                raise ValueError(f"the wiring of {wiring.name!r:.40} does not fit the sensors")
            _check_shape(name, shape)
    return found


def _check_shape(name: str, shape: tuple[int, ...]) -> None:
    sizes = [whole(size, f"each size of '{name}'", 0, _MAX_VALUES) for size in shape]
    if prod(filter(None, sizes)) > _MAX_VALUES:
        raise ValueError(f"sensor '{name}' has over {_MAX_VALUES:,} values")


def _check_actions(actions: ActionSpec) -> None:
    for size in actions.branches:
        whole(size, "a branch's size", 1)
    whole(actions.continuous, "the number of continuous actions")
    whole(actions.width, "the actions' width", 0, MAX_ACTION_WIDTH)
