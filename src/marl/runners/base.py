"""The runner's interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl.controllers.base import Controller
from marl.core.backend import BackendName
from marl.core.collection import Collected, Demand
from marl.core.episode import EpisodeSummary
from marl.core.settings import Part
from marl.core.specs import EnvSpec
from marl.core.stateful import State
from marl.core.survey import Survey
from marl.envs.contract import Environment, RowPolicy, Rows


class Spectator(ABC):
    """Looks on as a runner plays, and changes nothing."""

    @abstractmethod
    def testing(self, env: Environment, t_env: int) -> AbstractContextManager[None]:
        """Surrounds a test, from before its reset."""

    @abstractmethod
    def see(self, env: Environment, rows: Rows) -> None:
        """Comes after each reset and step, in training and in tests."""


@dataclass
class RunnerContext:
    env: Part[Any]
    seed: int
    t_env: int = 0  # where the run starts; a resumed run must not replay its first episodes
    trains: bool = True  # False if it will only test
    log_dir: Path | None = None
    load_policy: Callable[[Path], RowPolicy] | None = None
    spectators: Sequence[Spectator] = ()  # of the environments in this process
    mac: Part[Any] | None = None  # for runners that build acting copies elsewhere; final at attach
    backend: BackendName = "auto"  # of those copies
    device: str = "cpu"  # the learner's


class Runner(ABC):
    """Plays episodes for the loop. Built as ``cls(settings, context)``, which finds ``spec``."""

    spec: EnvSpec

    def survey(self, parameters: Mapping[str, float]) -> Survey | None:
        """Play a little at random, where tests are played. None if it can't."""
        return None

    @abstractmethod
    def attach(self, controller: Controller) -> None:
        """Take the controller that is trained. Comes once, before all that follows."""

    @abstractmethod
    def sync(self, parameters: Mapping[str, float]) -> None:
        """Play from now on with the controller's present weights and these env parameters."""

    @abstractmethod
    def collect(self, demand: Demand, t_env: int) -> Collected: ...

    def ready_to_test(self) -> bool:
        """False puts a due test off, where one now would cost training too much."""
        return True

    @abstractmethod
    def test(self, n_episodes: int, t_env: int) -> list[EpisodeSummary]:
        """Play test episodes, on random streams of their own."""

    @abstractmethod
    def state_dict(self) -> State: ...

    @abstractmethod
    def load_state_dict(self, state: State) -> None: ...

    @abstractmethod
    def close(self) -> None: ...
