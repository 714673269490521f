"""The simplest way to write an environment: one team, one episode at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from marl.core.errors import EnvError, SettingError
from marl.core.specs import EnvSpec, Sensor
from marl.envs.contract import Actions, EnvSettings
from marl.envs.once import warn_once


@dataclass(slots=True)
class Observation:
    """What one team of A agents shows. Lists will do in place of arrays."""

    obs: ArrayLike | Mapping[str, ArrayLike]  # [A, ...]; with several sensors, by name
    state: ArrayLike | Mapping[str, ArrayLike] | None = None  # needed if the spec has a state
    avail_actions: ArrayLike | None = None  # [A, choices]; default: all allowed
    alive: ArrayLike | None = None  # [A]; default: everyone
    acts: ArrayLike | None = None  # [A]; default: whoever is alive


@dataclass(slots=True)
class Outcome:
    """What one step earned, and whether it was the last."""

    team_reward: float = 0.0
    rewards: ArrayLike | None = None  # [A]: each agent's own, beside the team's
    terminated: bool = False
    truncated: bool = False  # a time limit: the value of the last observation still counts
    # The last step's numbers are logged. A list of one mapping per agent is averaged.
    info: Mapping[str, Any] | Sequence[Mapping[str, Any]] = field(default_factory=dict)


class TeamEnv(ABC):
    """A plain environment for one team. A run makes ``batch_size_run`` copies of it."""

    Settings: type = EnvSettings
    spec: EnvSpec
    repeatable: bool = True
    """False if an episode does not follow from its seed and actions. A resumed run then starts
    new episodes, instead of replaying the open ones."""
    teams: Sequence[str] = ()
    """If some agents may need a policy of their own: each agent's ``Behaviour?team=N``."""

    def __init__(self, settings: Any = None) -> None:
        self.settings = self.Settings() if settings is None else settings

    @abstractmethod
    def reset(self, seed: int) -> Observation:
        """Begin an episode. For runs to repeat and resume, it must depend on ``seed`` alone."""

    @abstractmethod
    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        """Apply ``actions.discrete`` ``[A, branches]`` and ``actions.continuous`` ``[A, size]``."""

    def render(self) -> np.ndarray | None:
        """A picture, ``[height, width, 3]`` uint8, if one can be drawn."""
        return None

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        """Change the task's named numbers, as a curriculum does."""
        raise SettingError("env_parameters", "this environment takes no parameters.")

    def close(self) -> None:  # noqa: B027
        """Release whatever the environment holds."""


def checked(value: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    """``value`` as numbers of ``shape``. NumPy would broadcast a wrong shape without a word."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise EnvError(f"The environment's '{name}' is ragged; expected {shape}.") from error
    if value is None or array.shape != shape:
        shown = "is missing" if value is None else f"has shape {array.shape}"
        raise EnvError(f"The environment's '{name}' {shown}, but its spec says {shape}.")
    if array.dtype.kind not in "biuf":
        raise EnvError(f"The environment's '{name}' must hold numbers, not {array.dtype}.")
    return array


def readings(
    given: Any, sensors: Sequence[Sensor], lead: tuple[int, ...] = ()
) -> dict[str, np.ndarray]:
    """An ``Observation``'s ``obs`` or ``state``, as an array ``[*lead, ...]`` per sensor."""
    by_name = given if isinstance(given, Mapping) else {s.name: given for s in sensors[:1]}
    return {s.name: checked(by_name.get(s.name), lead + s.shape, s.name) for s in sensors}


def numbers_in(info: Any) -> dict[str, float]:
    """The entries of ``info`` that can be logged. A list of one per agent is averaged."""
    found: dict[str, list[float]] = {}
    for entries in info if isinstance(info, list | tuple) else [info]:
        for key, value in entries.items() if isinstance(entries, Mapping) else ():
            is_array = isinstance(value, np.ndarray | np.generic)
            number = value.item() if is_array and value.size == 1 else value
            if not isinstance(number, Real):
                continue
            try:
                as_float = float(number)
            except OverflowError:
                warn_once(f"The environment's info[{key!r}] is too large to log, and is skipped.")
            else:
                found.setdefault(str(key), []).append(as_float)
    return {key: sum(values) / len(values) for key, values in found.items()}
