"""A file's sensors and actions, under the names and sizes of a run's team. N is the file's rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod

import numpy as np

from marl.core.specs import ActionSpec, EnvSpec, Sensor, Wiring
from marl.unity.behaviour import UnitySensor
from marl.unity.demos.format import DemoError
from marl.unity.demos.track import Track

Arrays = dict[str, np.ndarray]


def fit(track: Track, spec: EnvSpec) -> Arrays:
    """``[N, ...]`` for each sensor and state, ``avail_actions``, and both kinds of action."""
    seen = _by_wiring(track, spec) if spec.wiring else _by_kind(track, spec)
    if missing := [sensor for sensor in spec.state if sensor.name not in seen]:
        if [s.shape for s in track.state] != [s.shape for s in missing]:
            raise DemoError(
                f"The recording {track.path} lacks this environment's global state, of shape "
                f"{_shapes(missing)}. Record it with marl record in this environment."
            )
        seen |= {s.name: array for s, array in zip(missing, track.states, strict=True)}
    arrays = {s.name: _padded(seen.get(s.name), s, len(track)) for s in spec.sensors + spec.state}
    if len(spec.wiring) > 1:
        arrays["obs"][:, seen["kind"] - len(spec.wiring)] = 1
    return arrays | _actions(track, spec.actions)


def idle_mask(actions: ActionSpec) -> np.ndarray:
    """Only each branch's first choice: for an empty seat, or a branch that a kind lacks."""
    return np.isin(np.arange(actions.n_choices), [0, *accumulate(actions.branches)])


def describe(actions: ActionSpec) -> str:
    parts = [f"branches of {list(actions.branches)}"] * bool(actions.branches)
    return " and ".join(parts + [f"{actions.continuous} continuous"] * bool(actions.continuous))


def _by_wiring(track: Track, spec: EnvSpec) -> Arrays:
    """A Unity scene's sensors must be the file's, one for one. Adds the behaviour's ``kind``."""
    pairs = zip(track.behaviour.sensors, track.readings, strict=True)
    given = [(sensor, array) for sensor, array in pairs if prod(sensor.shape)]
    own_name = track.behaviour.name.partition("?")[0]
    named_first = sorted(
        enumerate(spec.wiring), key=lambda kind: kind[1].name.partition("?")[0] != own_name
    )
    for kind, wiring in named_first:
        inputs = [(name, shape) for name, shape in wiring.inputs if prod(shape)]
        if track.state:  # ours hold it apart from the sensors
            inputs = inputs if len(inputs) == len(given) else [i for i in inputs if i[0] != "state"]
        if wiring.actions != track.behaviour.actions or [
            (shape, _kind(spec, name)) for name, shape in inputs
        ] != [(sensor.model_shape, sensor.kind) for sensor, _ in given]:
            continue
        parts: dict[str, list[np.ndarray]] = {}
        for (name, _), (_, array) in zip(inputs, given, strict=True):
            parts.setdefault(name, []).append(array)
        return {name: np.concatenate(p, 1) for name, p in parts.items()} | {"kind": np.array(kind)}
    raise _mismatch(track, [sensor.model_shape for sensor, _ in given], named_first[0][1])


def _kind(spec: EnvSpec, name: str) -> str:
    return next(sensor.kind for sensor in spec.sensors + spec.state if sensor.name == name)


def _by_kind(track: Track, spec: EnvSpec) -> Arrays:
    """Other environments' sensors go in name order, as in Unity. Flat ones may be split anyhow."""
    wanted = sorted(spec.sensors, key=lambda sensor: sensor.name)
    seen: Arrays = {}
    actions = replace(spec.actions, targets=None)  # a recording holds only their sizes
    for kind in ("vector", "image", "entities"):
        ours = [sensor for sensor in wanted if sensor.kind == kind]
        pairs = zip(track.behaviour.sensors, track.readings, strict=True)
        arrays = [array for sensor, array in pairs if sensor.kind == kind and array.size]
        if kind == "vector" and arrays:
            stops = list(accumulate(sensor.shape[0] for sensor in ours))
            arrays = np.split(np.concatenate(arrays, 1), stops[:-1], axis=1)
        if track.behaviour.actions != actions or [a.shape[1:] for a in arrays] != [
            sensor.shape for sensor in ours
        ]:
            expected = Wiring("", tuple((s.name, s.shape) for s in wanted), spec.actions)
            raise _mismatch(track, [sensor.shape for sensor in track.behaviour.sensors], expected)
        seen |= {sensor.name: array for sensor, array in zip(ours, arrays, strict=True)}
    return seen


def _mismatch(track: Track, shapes: Sequence[tuple[int, ...]], expected: Wiring) -> DemoError:
    theirs, ours = describe(track.behaviour.actions), describe(expected.actions)
    what = "actions"
    if theirs == ours:
        what, theirs = "sensors", str([list(shape) for shape in shapes])
        ours = str([list(shape) for _, shape in expected.inputs])
    return DemoError(
        f"The recording {track.path} was made with other {what}: it has {theirs:.200}, and this "
        f"environment's agents have {ours}."
    )


def _shapes(sensors: Sequence[Sensor | UnitySensor]) -> str:
    return " and ".join(str(list(sensor.shape)) for sensor in sensors)


def _padded(array: np.ndarray | None, sensor: Sensor, n_rows: int) -> np.ndarray:
    """In the sensor's type and size: a team's unequal behaviours are padded with zeros."""
    padded = np.zeros((n_rows, *sensor.shape), sensor.dtype)
    if array is not None:
        if array.dtype != padded.dtype:
            array = array / 255 if array.dtype == np.uint8 else np.rint(array.clip(0, 1) * 255)
        padded[*map(slice, array.shape)] = array
    return padded


def _actions(track: Track, team: ActionSpec) -> Arrays:
    own, columns, n_rows = track.behaviour.actions, track.columns, len(track)
    allowed = np.tile(idle_mask(team), (n_rows, 1))
    discrete = np.zeros((n_rows, len(team.branches)), np.int64)
    continuous = np.zeros((n_rows, team.continuous), np.float32)
    discrete[:, : len(own.branches)] = columns["discrete"]
    continuous[:, : own.continuous] = columns["continuous"].clip(-1, 1)
    starts = np.array([0, *accumulate(team.branches)])[:-1]
    choices = [starts[n] + k for n, size in enumerate(own.branches) for k in range(size)]
    allowed[:, choices] = columns["allowed"]
    # Unity does not hold a person to the mask, and a forbidden action has no likelihood to learn.
    (acting,) = columns["acts"].nonzero()
    allowed[acting[:, None], starts + discrete[acting]] = True
    return {"avail_actions": allowed, "actions": discrete, "continuous_actions": continuous}
