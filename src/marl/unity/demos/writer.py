"""A team's episodes as ``.demo`` files: one for each seat, and each behaviour that sits there."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from marl.core.errors import EnvError
from marl.core.paths import move_into_place, slug, writing
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.contract import Actions, Staging, View
from marl.unity import png, wire
from marl.unity.demos import format
from marl.unity.demos.format import DemoError


class Step(NamedTuple):
    """One team's row: the view has no row axis, and the rewards were earned before it."""

    view: View
    rewards: np.ndarray  # [1 + A]: the team's, then each agent's
    actions: Actions | None  # None on an ending


class _Port(NamedTuple):
    """One of Unity's sensors, and where its readings lie in one of ours."""

    name: str
    sensor: Sensor
    shape: tuple[int, ...]  # images are channel last
    start: int = 0  # of a flat one


class _Kind(NamedTuple):
    name: str
    ports: list[_Port]
    actions: ActionSpec


@dataclass
class _File:
    rows: list[bytes] = field(default_factory=list)
    n_episodes: int = 0
    total: float = 0.0


class Writer:
    """Holds the episodes that are ``add``ed, until ``save``."""

    def __init__(self, spec: EnvSpec, staging: Staging, channels_first: bool = True) -> None:
        if spec.n_agents > format.MAX_TEAM:
            raise DemoError(f"A recording holds a team of at most {format.MAX_TEAM:,}.")
        self.n_episodes = 0
        self._spec, self._channels_first = spec, channels_first
        self._kinds = _wired(spec) if spec.wiring else [_hosted(spec, staging)]
        self._files: dict[tuple[int, int], _File] = {}  # by kind and seat
        self._ids = count()
        self._agents: dict[int, int] = {}  # by seat; as in Unity, only a death changes an id
        self._sizes = np.zeros(3, np.int64)  # bytes, rows, and bytes as episodes

    def add(self, steps: Sequence[Step], truncated: bool) -> None:
        """A whole episode. If it would go over the reader's limits, it is refused."""
        events = [self._events(steps, seat) for seat in range(self._spec.n_agents)]
        if len(times := sorted({t for own in events for t, _ in own})) < 2:
            raise EnvError("No agent acted in an episode, so it can't be recorded.")
        # A step at which no agent has a row is left out, and its rewards go to the next, or last.
        totals = np.cumsum([step.rewards for step in steps], 0, dtype=np.float64)
        totals[times[-1]] = totals[-1]
        earned = np.diff(totals[times], axis=0, prepend=totals[times[:1]])
        number = {t: n for n, t in enumerate(times)}

        rows: list[tuple[tuple[int, int], Any]] = []
        for seat, own in enumerate(events):
            since = kind = None
            for t, done in own:
                if since is None:
                    since, kind = t, self._kind(steps[t].view, seat)
                assert kind is not None
                row = self._row(self._kinds[kind], steps[t], seat, done)
                row.episode, row.step = self.n_episodes, number[t]
                row.rewards.extend(earned[number[t]].tolist())
                agent, owed = row.agent_info, totals[t] - totals[since]
                agent.group_reward, agent.reward = owed[0], owed[1 + seat]
                agent.max_step_reached = truncated and t == times[-1]
                rows.append(((kind, seat), row))
                since = None if done else t
        self._keep(rows, len(times) * sum(array.nbytes for array in steps[0].view.values()))

    def save(self, folder: Path) -> list[Path]:
        """Writes into ``folder``, over any files of the same names."""
        digest = hashlib.sha256()
        for _, file in sorted(self._files.items()):
            digest.update(b"".join(file.rows))
        names = [slug(kind.name.partition("?")[0]) for kind in self._kinds]
        if len({name.lower() for name in names}) < len(names):
            names = [f"{name}{kind}" for kind, name in enumerate(names)]
        paths = []
        for (kind, seat), file in sorted(self._files.items()):
            header = format.Header(
                api_version=1,
                demonstration_name=f"seat{seat}",
                number_steps=len(file.rows),
                number_episodes=file.n_episodes,
                mean_reward=file.total / file.n_episodes,
            )
            brain = _brain(self._kinds[kind])
            brain.recording, brain.n_files = digest.digest()[:16], len(self._files)
            brain.n_seats, brain.seat = self._spec.n_agents, seat
            paths.append(path := folder / f"{names[kind]}_seat{seat}.demo")
            with writing(path, DemoError), path.with_suffix(".part").open("wb") as opened:
                format.write(opened, header, brain, file.rows)
        for path in paths:
            with writing(path, DemoError):
                move_into_place(path.with_suffix(".part"), path)
        return paths

    def _keep(self, rows: list[tuple[tuple[int, int], Any]], unpacked: int) -> None:
        packed = [format.framed(row) for _, row in rows]
        sizes = self._sizes + np.array([sum(map(len, packed)), len(rows), unpacked])
        room = 2**20  # for the files' headers
        if (sizes > (format.MAX_BYTES - room, format.MAX_ROWS, format.MAX_UNPACKED_BYTES)).any():
            raise DemoError(
                f"Episode {self.n_episodes + 1} would take the recording over the limits on what "
                "can be read together."
            )
        for (key, row), data in zip(rows, packed, strict=True):
            file = self._files.setdefault(key, _File())
            file.rows.append(data)
            file.n_episodes += row.agent_info.done
            file.total += row.agent_info.reward
        self._sizes = sizes
        self.n_episodes += 1

    @staticmethod
    def _events(steps: Sequence[Step], seat: int) -> list[tuple[int, bool]]:
        """When the seat's agent has a row, and whether that row is its last."""
        events, playing = [], False
        for t, (view, _, actions) in enumerate(steps):
            goes_on = actions is not None and view["alive"][seat]
            if goes_on and view["acts"][seat]:
                events.append((t, False))
                playing = True
            elif playing and not goes_on:
                events.append((t, True))
                playing = False
        return events

    def _kind(self, view: View, seat: int) -> int:
        n_kinds = len(self._kinds)
        return int(view["obs"][seat, -n_kinds:].argmax()) if n_kinds > 1 else 0

    def _row(self, kind: _Kind, step: Step, seat: int, done: bool) -> Any:
        view, own, row = step.view, kind.actions, format.Row()
        if seat not in self._agents:
            self._agents[seat] = next(self._ids)
        agent = row.agent_info
        agent.id, agent.done, agent.group_id = self._agents[seat], done, 1
        if not view["alive"][seat]:
            row.dead = True
            del self._agents[seat]
        branches = np.split(view["avail_actions"][seat], np.cumsum(self._spec.actions.branches))
        agent.action_mask = b"".join(
            (~allowed[:size]).tobytes()
            for allowed, size in zip(branches, own.branches, strict=False)
        )
        for port in kind.ports:
            array = view[port.sensor.name]
            self._observe(
                agent.observations, port, array if port.sensor in self._spec.state else array[seat]
            )
        for sensor in () if self._spec.wiring else self._spec.state:
            self._observe(row.state, _Port(sensor.name, sensor, sensor.shape), view[sensor.name])

        discrete, continuous = np.zeros(len(own.branches), int), np.zeros(own.continuous)
        if step.actions and not done:
            discrete = step.actions.discrete[seat, : len(own.branches)]
            continuous = step.actions.continuous[seat, : own.continuous]
        action = row.action_info
        action.discrete_actions.extend(discrete.tolist())
        action.continuous_actions = continuous.astype("<f4").tobytes()
        return row

    def _observe(self, observations: Any, port: _Port, array: np.ndarray) -> None:
        kind, shape = port.sensor.kind, port.shape
        if kind == "vector":
            array, axes = array[port.start : port.start + prod(shape)], [wire.FIXED] * len(shape)
        else:
            array, axes = array[*map(slice, shape)], [wire.VARIABLE_SIZE, wire.FIXED]
        order: Sequence[int] = range(len(shape))
        if kind == "image":
            axes = [wire.TRANSLATES, wire.TRANSLATES, wire.FIXED]
            order = (2, 0, 1) if self._channels_first else order
        seen = observations.add(
            name=port.name,
            shape=[shape[axis] for axis in order],
            dimension_properties=[axes[axis] for axis in order],
        )
        if kind == "image" and array.dtype == np.uint8:
            seen.compression_type, seen.compressed_data = wire.PNG, png.encode(array)
            seen.compressed_channel_mapping.extend(png.channel_map(shape[2]))
            return
        if not np.isfinite(array).all():
            raise EnvError(f"The environment's '{port.sensor.name}' holds NaN or infinity.")
        array = array / 255 if array.dtype == np.uint8 else array
        seen.float_data.data = array.reshape(shape).transpose(order).astype("<f4").tobytes()


def _hosted(spec: EnvSpec, staging: Staging) -> _Kind:
    """With the sensors that ``marl unity-player`` gives this environment, in the same order."""
    ports, start = [], 0
    for sensor in spec.sensors:
        parts = staging.flat_sensors if sensor.name == "obs" else ()
        for name, size in parts:
            ports.append(_Port(name, sensor, (size,), start))
            start += size
        ports += [] if parts else [_Port(sensor.name, sensor, sensor.shape)]
    name = f"{staging.behaviour}?team={staging.team}"
    return _Kind(name, sorted(ports, key=lambda port: port.name), spec.actions)


def _wired(spec: EnvSpec) -> list[_Kind]:
    """With the sensors that the game has."""
    sensors, kinds = {sensor.name: sensor for sensor in spec.sensors + spec.state}, []
    for wiring in spec.wiring:
        ports: list[_Port] = []
        used: Counter[str] = Counter()
        for name, shape in wiring.inputs:
            sensor = sensors.get(name)
            if sensor is None:  # an empty one
                continue
            shape = (*shape[1:], shape[0]) if sensor.kind == "image" else shape
            ports.append(_Port(f"sensor{len(ports):02}", sensor, shape, used[name]))
            used[name] += prod(shape)
        kinds.append(_Kind(wiring.name, ports, wiring.actions))
    return kinds


def _brain(kind: _Kind) -> Any:
    actions = kind.actions
    return format.Brain(
        brain_name=kind.name,
        action_spec={
            "num_continuous_actions": actions.continuous,
            "num_discrete_actions": len(actions.branches),
            "discrete_branch_sizes": actions.branches,
        },
    )
