"""Fitting the sensors and actions of one or more behaviours into one team's spec."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, zip_longest

import numpy as np

from marl.core.errors import EnvError, SettingError, nearest
from marl.core.specs import ActionSpec, EnvSpec, Sensor, Wiring
from marl.envs.contract import View
from marl.unity.behaviour import Behaviour, UnitySensor


class Layout:
    """Where each behaviour's readings go. A behaviour's *kind* is its place in ``behaviours``.

    Flat sensors are joined, in Unity's order, into ``obs``. The n-th image is ``obs_image_<n>``
    and the n-th buffer ``obs_entities_<n>``. Unequal kinds are padded with zeros, and then ``obs``
    ends with the kind, one-hot.
    """

    def __init__(self, behaviours: Sequence[Behaviour], state_sensor: str | None) -> None:
        self.behaviours = tuple(behaviours)
        self._targets: list[list[tuple[str, tuple[slice, ...]]]] = []  # by kind, then by sensor
        shared: dict[str, list[UnitySensor]] = {}
        width = 0
        for behaviour in behaviours:
            targets: list[tuple[str, tuple[slice, ...]]] = []
            seen: Counter[str] = Counter()
            for sensor in behaviour.sensors:
                if sensor.kind == "vector" and sensor.name != state_sensor:
                    start = seen["vector"]
                    seen["vector"] += sensor.shape[0]
                    targets.append(("obs", (slice(start, seen["vector"]),)))
                    continue
                name = "state"
                if sensor.name != state_sensor:
                    name = f"obs_{sensor.kind}_{seen[sensor.kind]}"
                    seen[sensor.kind] += 1
                shared.setdefault(name, []).append(sensor)
                targets.append((name, tuple(slice(size) for size in sensor.shape)))
            self._targets.append(targets)
            width = max(width, seen["vector"])

        self._kind_column = width if len(behaviours) > 1 else None
        width += len(behaviours) if len(behaviours) > 1 else 0
        fitted = {name: _enclosing(name, sensors) for name, sensors in shared.items()}
        self.state = (fitted.pop("state"),) if "state" in fitted else ()
        self.sensors = (Sensor("obs", (width,)),) * bool(width) + tuple(fitted.values())
        branches = zip_longest(*(b.actions.branches for b in behaviours), fillvalue=1)
        self.actions = ActionSpec(
            tuple(map(max, branches)), max(b.actions.continuous for b in behaviours)
        )
        starts = [0, *accumulate(self.actions.branches)]
        self.idle_mask = np.isin(np.arange(self.actions.n_choices), starts)
        """Only each branch's first choice: for an empty seat, or a branch that a kind lacks."""
        self._choices = [
            [starts[n] + k for n, size in enumerate(b.actions.branches) for k in range(size)]
            for b in behaviours
        ]

    def spec(self, n_agents: int) -> EnvSpec:
        wiring = []
        for behaviour, targets in zip(self.behaviours, self._targets, strict=True):
            pairs = zip(targets, behaviour.sensors, strict=True)
            inputs = tuple((name, sensor.model_shape) for (name, _), sensor in pairs)
            wiring.append(Wiring(behaviour.name, inputs, behaviour.actions, behaviour.barracuda))
        return EnvSpec(n_agents, self.sensors, self.actions, self.state, tuple(wiring))

    def check(self, state_sensor: str | None) -> None:
        """Refuse a team that can't be trained."""
        for behaviour in self.behaviours:
            names = [sensor.name for sensor in behaviour.sensors]
            if state_sensor is not None and state_sensor not in names:
                raise SettingError(
                    "env_args.state_sensor",
                    f"'{behaviour.name}' has no sensor '{state_sensor}', only "
                    f"{', '.join(names)}.{nearest(state_sensor, names)}",
                )
            if state_sensor is not None and names.count(state_sensor) > 1:
                raise EnvError(f"'{behaviour.name}' has several sensors named '{state_sensor}'.")
        named = " and ".join(f"'{behaviour.name}'" for behaviour in self.behaviours)
        if not self.sensors:
            raise EnvError(f"The agents of {named} observe nothing. Give them a sensor.")
        if self.actions == ActionSpec():
            raise EnvError(f"The agents of {named} have no actions in their Behavior Parameters.")

    def take_targets_from(self, target_sensor: str | None) -> None:
        """Declare that the rows of the buffer sensor of that name are the actions' targets."""
        if target_sensor is None:
            return
        key, places = "env_args.target_sensor", set()
        for behaviour, targets in zip(self.behaviours, self._targets, strict=True):
            buffers = [
                (sensor.name, name, sensor.shape[0])
                for sensor, (name, _) in zip(behaviour.sensors, targets, strict=True)
                if sensor.kind == "entities" and name != "state"
            ]
            names = [own for own, *_ in buffers]
            if names.count(target_sensor) != 1:
                raise SettingError(
                    key,
                    f"'{behaviour.name}' must have one buffer sensor '{target_sensor}', and has "
                    f"{', '.join(names) or 'none'}.",
                )
            (_, name, most), branches = (
                buffers[names.index(target_sensor)],
                behaviour.actions.branches,
            )
            if len(branches) != 1 or branches[0] < most:
                raise SettingError(
                    key,
                    f"it has {most} rows, so '{behaviour.name}' needs one branch of at least "
                    f"{most} choices, not {list(branches)}.",
                )
            places.add((name, branches[0] - most))
        if len(places) > 1:
            raise SettingError(
                key,
                "in all behaviours of a team it must follow as many other buffer sensors, and its "
                "targets as many other choices.",
            )
        self.actions = replace(self.actions, targets=name)

    def arrange(self, kind: int, readings: Sequence[np.ndarray], allowed: np.ndarray) -> View:
        """N agents' readings and masks, each ``[N, ...]``, under the team's names and sizes."""
        view: View = {}
        for sensor in self.sensors + self.state:
            shape = (len(allowed), *sensor.shape)
            parts = [
                (region, reading)
                for (name, region), reading in zip(self._targets[kind], readings, strict=True)
                if name == sensor.name
            ]
            if parts and parts[0][1].shape == shape and parts[0][1].dtype == sensor.dtype:
                view[sensor.name] = parts[0][1]
                continue
            array = view[sensor.name] = np.zeros(shape, sensor.dtype)
            for region, reading in parts:
                array[:, *region] = reading if reading.dtype == array.dtype else reading / 255
        if self._kind_column is None:
            return view | {"avail_actions": allowed}
        view["obs"][:, self._kind_column + kind] = 1
        padded = np.tile(self.idle_mask, (len(allowed), 1))
        padded[:, self._choices[kind]] = allowed
        return view | {"avail_actions": padded}


def _enclosing(name: str, sensors: Sequence[UnitySensor]) -> Sensor:
    """The smallest sensor that can hold any of ``sensors``."""
    if len({sensor.kind for sensor in sensors}) > 1:
        raise EnvError(f"The behaviours' sensors named '{sensors[0].name}' are of different kinds.")
    shape = tuple(map(max, zip(*(sensor.shape for sensor in sensors), strict=True)))
    compressed = all(sensor.compressed for sensor in sensors)
    return Sensor(name, shape, sensors[0].kind, "uint8" if compressed else "float32")
