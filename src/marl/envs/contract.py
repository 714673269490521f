"""The contract between an environment and a runner.

A *slot* is one team in one arena. Slots need not move in lock-step: each call returns a row for
every slot that has something to report. Shapes use R for rows and A for agents.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

from marl.core.errors import SettingError
from marl.core.seeding import EpisodeSeeds
from marl.core.specs import EnvSpec
from marl.core.stateful import State

View = dict[str, np.ndarray]
"""What teams show: an array ``[R, ...]`` for each entry of ``EnvSpec.view_layout()``.

- Each sensor, by name. A dead agent's readings are zero; a waiting one repeats its last. If the
  environment has a ``readings_device``, these and the state's are torch's tensors on it.
- ``avail_actions`` ``[R, A, choices]``: True where an action is allowed, branch after branch.
- ``alive`` ``[R, A]``.
- ``acts`` ``[R, A]``: decides at this step. On an ending row it equals ``alive``, which marks the
  agents whose value can be bootstrapped.
"""


class Actions(NamedTuple):
    """``discrete`` ``[..., A, branches]`` int64; ``continuous`` ``[..., A, size]`` in [-1, 1].

    The entries of an agent that does not act mean nothing.
    """

    discrete: np.ndarray
    continuous: np.ndarray


@dataclass(slots=True)
class Rows:
    """One report. Rows that end an episode come first; rows that await actions follow.

    Both parts are in slot order and name a slot at most once, so a slot can appear twice: ending,
    then starting again. An ending row holds the episode's real last observation. Rewards are
    those earned since the slot's previous row, and zero on a first row. The arrays stay valid
    until the environment's next call.
    """

    slot: np.ndarray  # [R] int64
    first: np.ndarray  # [R] bool: an episode starts here
    terminated: np.ndarray  # [R] bool: the task itself is over
    truncated: np.ndarray  # [R] bool: cut short by a time limit; never with terminated
    view: View
    rewards: np.ndarray  # [R, A] float32: each agent's own
    team_reward: np.ndarray  # [R] float32: the team's, counted once
    info: Sequence[Mapping[str, float]] = ()  # one per ending row; logged as <name>_mean

    def __len__(self) -> int:
        return len(self.slot)

    @property
    def n_ended(self) -> int:
        return len(self.info)


@dataclass(frozen=True)
class EnvSettings:
    """The base of an environment's ``Settings``, whose keys users write as ``env_args.*``."""

    def task(self) -> str | None:
        """A name for what is played, if the environment's own name does not say it all.

        It names the TensorBoard folder, and selects tuned settings.
        """
        return None

    def banner(self) -> str | None:
        """A line that a run must print before anything else."""
        return None


class RowPolicy(Protocol):
    """A trained team that an environment can play by itself. It keeps its own memory per slot."""

    spec: EnvSpec

    def answer(self, rows: Rows) -> Actions:
        """Actions for the rows that await them."""


@dataclass(frozen=True)
class EnvContext:
    """What a run tells an environment, beside its own settings."""

    n_copies: int = 1  # simulators to start; each may hold several slots
    seed: int = 0  # for simulators that take one seed at launch; episodes get theirs in reset
    log_dir: Path | None = None  # for simulators' own logs; create it when first needed
    load_policy: Callable[[Path], RowPolicy] | None = None  # from a checkpoint, for other teams
    device: str | None = None  # under env_on_gpu: torch's name of where the readings are wanted


class Staging(NamedTuple):
    """How an environment shows itself when ``marl unity-player`` hosts it."""

    behaviour: str = "Marl"
    team: int = 0
    flat_sensors: tuple[tuple[str, int], ...] = ()  # the parts of ``obs``, with names that sort so
    png: bool = False  # whether images are compressed


class Environment(ABC):
    """A batch of slots that restart by themselves. Built as ``cls(settings, context)``."""

    Settings: type = EnvSettings
    spec: EnvSpec
    n_slots: int
    """Slots are numbered from 0. The count may grow when a scene reveals new areas."""
    exclusive: bool = False
    """True if no second instance can be had, so that tests must borrow this one."""
    can_replay: bool = True
    """False if ``reset`` can't start a slot again, so that no episode can be played twice."""
    readings_device: str | None = None
    """One that can show its readings on the context's ``device`` says so by setting this to it."""
    staging: Staging = Staging()

    @abstractmethod
    def reset(self, seeds: EpisodeSeeds) -> Rows:
        """Start afresh, taking the seed of every episode from now on from ``seeds``.

        A slot that can't be restarted goes on with its episode and reports ``first=False``;
        a runner plays it out unrecorded.
        """

    @abstractmethod
    def step(self, actions: Actions) -> Rows:
        """Answer the rows that await actions, in their order (there may be none)."""

    def set_testing(self, testing: bool) -> None:  # noqa: B027
        """Say whether the coming steps are a test, for simulators that then run differently."""

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        """Change the task's named numbers, as a curriculum does."""
        raise SettingError("env_parameters", "this environment takes no parameters.")

    def snapshot(self) -> State | None:
        """All that ``restore`` needs to go on exactly from here, or None if that can't be done."""
        return None

    def restore(self, snapshot: State) -> None:
        """Take the place of ``reset``: the next ``step`` answers the snapshot's last rows."""
        raise NotImplementedError

    def render(self, slot: int) -> np.ndarray | None:
        """A picture of the slot, ``[height, width, 3]`` uint8, if one can be drawn."""
        return None

    def film(self, slot: int, show: Callable[[np.ndarray], None]) -> bool:
        """From now on, hand ``show`` every frame of ``slot``, repeated and last steps too.

        False if that can't be done; ``render`` after each step then has to serve.
        """
        return False

    def close(self) -> None:  # noqa: B027
        """Release processes and sockets. Safe to call twice."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Contest(Environment):
    """One team's side of a game for two. ``marl unity-player`` lets a trainer play both."""

    @abstractmethod
    def rival(self) -> "Contest":
        """The other side. Given the same seeds and actions, the two play the same episodes."""

    @abstractmethod
    def expect(self, actions: Actions) -> None:
        """The other team's actions in the next step, in place of the environment's own."""
