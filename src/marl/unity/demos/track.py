"""One file's rows as checked arrays, and the files that a path names. N is a file's rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from marl.core.errors import EnvError
from marl.core.specs import ActionSpec
from marl.unity import wire
from marl.unity.behaviour import Behaviour, UnitySensor
from marl.unity.demos import format
from marl.unity.demos.format import DemoError

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Track:
    """One agent's play. A row's rewards were earned before it, and its action comes after."""

    path: Path
    behaviour: Behaviour
    brain: Any
    state: tuple[UnitySensor, ...]  # only our own recordings have one
    columns: dict[str, np.ndarray]  # [N, ...]

    def __len__(self) -> int:
        return len(self.columns["done"])

    @property
    def readings(self) -> list[np.ndarray]:
        return [self.columns[f"sensor {n}"] for n in range(len(self.behaviour.sensors))]

    @property
    def states(self) -> list[np.ndarray]:
        return [self.columns[f"state {n}"] for n in range(len(self.state))]


def read_teams(path: Path) -> list[list[Track]]:
    """The file at ``path``, or those in that folder. Only a team's files share a list."""
    teams: dict[bytes | Path, list[Track]] = {}
    n_rows = n_bytes = 0
    for file in _files(path):
        with _blamed_on(file):
            track = _read(file, format.MAX_ROWS - n_rows, format.MAX_UNPACKED_BYTES - n_bytes)
        n_rows += len(track)
        n_bytes += sum(column.nbytes for column in track.columns.values())
        teams.setdefault(track.brain.recording or file, []).append(track)
    for first, *others in teams.values():
        shapes = {(t.brain.n_files, t.brain.n_seats, t.state) for t in (first, *others)}
        places = {(t.brain.seat, t.behaviour.name) for t in (first, *others)}
        if others and not (
            len(shapes) == 1 and len(places) == len(others) + 1 == first.brain.n_files
        ):
            raise DemoError(
                f"{first.path} is one of a team's {first.brain.n_files} files, but its folder "
                f"has {len(others) + 1} of them: one is missing, damaged or there twice."
            )
    return list(teams.values())


def is_whole(team: Sequence[Track]) -> bool:
    """False for Unity's own recordings, and for one seat's file taken from among ours."""
    return bool(team[0].brain.recording) and team[0].brain.n_files == len(team)


def _files(path: Path) -> list[Path]:
    with _blamed_on(path):
        files = [path]
        if path.is_dir():  # macOS leaves a "._" twin of each file on other systems' disks
            named = (f for f in path.iterdir() if f.suffix.lower() == ".demo")
            files = sorted(f for f in named if not f.name.startswith("._"))
        if not files:
            raise ValueError("the folder holds no .demo file")
        if len(files) > format.MAX_FILES:
            raise ValueError(f"the folder holds over {format.MAX_FILES:,} .demo files")
        if sum(file.stat().st_size for file in files) > format.MAX_BYTES:
            raise ValueError(f"it is over the limit of {format.MAX_BYTES:,} bytes")
    return files


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DemoError(f"Can't read {error.filename or path}: {error.strerror}.") from error
    except (ValueError, EnvError) as error:
        problem = "".join(c if c.isprintable() else "?" for c in str(error).rstrip("."))
        raise DemoError(f"Can't read the recording {path}: {problem:.400}.") from error


def _read(path: Path, most_rows: int, most_bytes: int) -> Track:
    if not path.is_file():  # a pipe would never end
        raise ValueError("it is not a plain file")
    header, brain, rows = format.read(path.read_bytes())
    if header.number_steps > most_rows:
        raise ValueError(f"it goes over the limit of {format.MAX_ROWS:,} steps")
    if brain.recording and not brain.seat < brain.n_seats <= format.MAX_TEAM:
        raise ValueError(f"it claims seat {brain.seat} in a team of {brain.n_seats}")
    first = next(rows)
    track = Track(path, _behaviour(brain, first.agent_info), brain, _sensors(first.state), {})
    sensors = track.behaviour.sensors + track.state
    row_bytes = sum(prod(s.shape) * (1 if s.compressed else 4) for s in sensors)
    if header.number_steps * (row_bytes + track.behaviour.actions.width) > most_bytes:
        raise ValueError(f"it unpacks to over the limit of {format.MAX_UNPACKED_BYTES:,} bytes")
    rows, parts = chain([first], rows), []
    for left in range(header.number_steps, 0, -_ROWS_AT_ONCE):
        parts.append(_columns(track, list(islice(rows, _ROWS_AT_ONCE)), left))
    return replace(track, columns={n: np.concatenate([p[n] for p in parts]) for n in parts[0]})


def _behaviour(brain: Any, agent: Any) -> Behaviour:
    stated = brain.action_spec
    if not (stated.num_continuous_actions or stated.discrete_branch_sizes):  # an old file
        if brain.old_is_continuous:
            stated.num_continuous_actions = next(iter(brain.old_sizes), 0)
        else:
            stated.discrete_branch_sizes.extend(brain.old_sizes)
    behaviour = Behaviour.declared(brain, agent, channels_first=False)
    if behaviour.actions == ActionSpec():
        raise ValueError("its behaviour has no actions")
    if not any(prod(sensor.shape) for sensor in behaviour.sensors):
        raise ValueError("its agent observes nothing")
    return replace(behaviour, sensors=_sensors(agent.observations))


def _sensors(observations: Sequence[Any]) -> tuple[UnitySensor, ...]:
    return tuple(UnitySensor.declared(seen, _channels_come_first(seen)) for seen in observations)


def _channels_come_first(observation: Any) -> bool:
    """A file does not name the package that wrote it, but an image says which axes are space."""
    if len(observation.shape) != 3 or len(observation.dimension_properties) != 3:
        return False  # packages that said nothing of axes put channels last
    first, _, last = (axis == wire.TRANSLATES for axis in observation.dimension_properties)
    return last if first != last else observation.shape[0] < observation.shape[2]


def _columns(track: Track, rows: list[Any], n_left: int) -> dict[str, np.ndarray]:
    """``n_left`` counts these rows and all that follow."""
    behaviour, agents = track.behaviour, [row.agent_info for row in rows]
    columns = {f"sensor {n}": array for n, array in enumerate(behaviour.readings(agents))}
    if {len(row.state) for row in rows} != {len(track.state)}:
        raise ValueError("only some of its steps have the global state")
    for n, sensor in enumerate(track.state):
        columns[f"state {n}"] = sensor.read([row.state[n] for row in rows])
    for name, dtype in (
        ("done", bool),
        ("max_step_reached", bool),
        ("reward", "f4"),
        ("group_reward", "f4"),
    ):
        columns[name] = np.array([getattr(agent, name) for agent in agents], dtype)
    if track.brain.recording:
        if {len(row.rewards) for row in rows} != {1 + track.brain.n_seats}:
            raise ValueError("a step lacks its team's rewards")
        columns["rewards"] = np.array([row.rewards[:] for row in rows], np.float32)
        columns["when"] = np.array([(row.episode, row.step) for row in rows], np.int64)
        columns["dead"] = np.array([row.dead for row in rows])
    # Nothing follows the last row's action, and old files leave it out.
    columns["acts"] = ~columns["done"] & (np.arange(len(rows)) < n_left - 1)
    columns |= _actions(behaviour.actions, rows, columns["acts"])
    if not all(np.isfinite(array).all() for array in columns.values() if array.dtype.kind == "f"):
        raise ValueError("a reward, an action or the state is NaN or infinite")
    return columns | {"allowed": behaviour.allowed(agents)}


def _actions(spec: ActionSpec, rows: list[Any], acts: np.ndarray) -> dict[str, np.ndarray]:
    """Zero on the rows without ``acts``."""
    discrete = np.zeros((len(rows), len(spec.branches)))
    continuous = np.zeros((len(rows), spec.continuous), np.float32)
    for n in acts.nonzero()[0].tolist():
        action = rows[n].action_info
        choices, raw = action.discrete_actions[:], action.continuous_actions
        numbers = np.frombuffer(raw, "<f4", len(raw) // 4)
        if not (choices or raw):
            old = action.vector_actions_deprecated[:]
            numbers, choices = old[: spec.continuous], old[spec.continuous :]
        if (len(choices), len(numbers)) != (len(spec.branches), spec.continuous):
            raise ValueError(
                f"a step has {len(choices)} discrete and {len(numbers)} continuous actions, and "
                f"its behaviour has {len(spec.branches)} and {spec.continuous}"
            )
        discrete[n], continuous[n] = choices, numbers
    if not ((discrete >= 0) & (discrete < spec.branches) & (discrete == discrete.round())).all():
        raise ValueError(f"an action is none of those in its branches, {spec.branches}")
    return {"discrete": discrete.astype(np.int64), "continuous": continuous}
