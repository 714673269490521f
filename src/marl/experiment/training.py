"""What the loop drives: one learner and its runner, or a league of several."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from marl.checkpoints.checkpoint import Checkpoint, PartName
from marl.checkpoints.store import CheckpointStore
from marl.config import Config
from marl.core.clock import Clock
from marl.core.collection import Collected
from marl.core.stateful import State, Stateful
from marl.experiment.build import Parts
from marl.experiment.meter import SimulationMeter
from marl.experiment.statistics import EpisodeStatistics, UpdateStatistics
from marl.learners.base import Learner, UpdateResult
from marl.learners.feeds.base import Feed

T = TypeVar("T")
_REWARD_KEYS = ("common_reward", "reward_scalarisation")


class Trainee:
    """One learner and its feed, with what is counted of them."""

    def __init__(self, config: Config, learner: Learner, feed: Feed, frozen: bool = False) -> None:
        self.config, self.learner, self.feed, self._frozen = config, learner, feed, frozen
        self.clock = Clock()
        self.per_agent = not config.settings.runner.settings.rewards.common_reward
        self._played = EpisodeStatistics(self.per_agent)
        self._learned, self._running = UpdateStatistics(), UpdateStatistics()
        self._totals: dict[str, float] = {}

    @property
    def progress(self) -> float:
        return self.clock.t_env / max(self.config.settings.t_max, 1)

    def store(self, collected: Collected) -> list[str]:
        self.clock.count(collected)
        self._played.add_episodes(collected.summaries)
        self._running.add(collected.metrics)
        self._totals = collected.totals
        return self.feed.store(collected)

    def updates(self) -> Iterator[UpdateResult]:
        for result in () if self._frozen else self.feed.updates(self.clock):
            self._learned.add(result.metrics)
            yield result

    def playing_statistics(self) -> dict[str, float]:
        exploration = self.learner.mac.exploration(self.clock.t_env)
        return {**self._played.report(), **self._running.report(), **self._totals, **exploration}

    def learning_statistics(self) -> dict[str, float]:
        self.learner.check()
        return self._learned.report() | self.feed.metrics()

    def state_dict(self) -> State:
        self.learner.check()
        return {name: part.state_dict() for name, part in self._counters().items()}

    def load(self, checkpoint: Checkpoint, testing: bool) -> None:
        """All but the feed."""
        if testing:
            self.learner.load_networks(checkpoint.read("learner"), ["mac"])
        else:
            self.learner.load_state_dict(checkpoint.read("learner"))
        state = checkpoint.read("loop")
        for name, part in self._counters().items():
            part.load_state_dict(state[name])

    def rewards_differ(self, checkpoint: Checkpoint) -> bool:
        """If so, what was stored or tested no longer means the same."""
        return any(
            checkpoint.config.get(key) != self.config.values.get(key) for key in _REWARD_KEYS
        )

    def _counters(self) -> dict[str, Stateful]:
        return {
            "clock": self.clock,
            "played": self._played,
            "learned": self._learned,
            "running": self._running,
        }


class Training(ABC):
    trainees: dict[str, Trainee]  # by behaviour; the first leads. A lone learner has the name "".
    clock: Clock
    meter: SimulationMeter

    @property
    def lead(self) -> Trainee:
        return next(iter(self.trainees.values()))

    @property
    def learning(self) -> dict[str, Trainee]:
        """Those that have more to learn. The run ends when there are none."""
        return self.trainees

    @abstractmethod
    def sync(self, parameters: Mapping[str, float]) -> None:
        """Play from now on with the present weights and these env parameters."""

    @abstractmethod
    def play(self) -> dict[str, Collected]:
        """A round, by trainee."""

    def store(self, rounds: Mapping[str, Collected]) -> list[str]:
        """Returns lines for the user."""
        return [note for name, own in rounds.items() for note in self.trainees[name].store(own)]

    def updates(self) -> Iterator[UpdateResult]:
        for name, trainee in self.trainees.items():
            for result in trainee.updates():
                yield (
                    replace(result, notes=[f"{name}: {n}" for n in result.notes])
                    if name
                    else result
                )

    @abstractmethod
    def ready_to_test(self) -> bool: ...

    @abstractmethod
    def test(self, n_episodes: int) -> dict[str, float]: ...

    def playing_statistics(self) -> dict[str, float]:
        return self.labelled({name: t.playing_statistics() for name, t in self.trainees.items()})

    def learning_statistics(self) -> dict[str, float]:
        return self.labelled({name: t.learning_statistics() for name, t in self.trainees.items()})

    def labelled(self, by_trainee: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
        """Where there are several, each name starts with its behaviour's."""
        return {
            f"{name}/{key}" if len(self.trainees) > 1 else key: value
            for name, statistics in by_trainee.items()
            for key, value in statistics.items()
        }

    def checkpoint_notes(self) -> list[str]:
        return [note for t in self.trainees.values() for note in t.learner.checkpoint_notes()]

    @abstractmethod
    def experience(self, with_open_episodes: bool) -> State: ...

    @abstractmethod
    def save(
        self, store: CheckpointStore, score: float | None, parts: dict[PartName, State]
    ) -> None:
        """``parts`` hold the loop's own state, and any experience."""

    @abstractmethod
    def load(self, checkpoint: Checkpoint, testing: bool) -> None: ...

    @abstractmethod
    def rewards_differ(self, checkpoint: Checkpoint) -> bool: ...

    @abstractmethod
    def load_experience(self, experience: State, parameters: Mapping[str, float] | None) -> None:
        """With ``parameters``, the open episodes go on under them."""


class Solo(Training):
    def __init__(self, config: Config, parts: Parts) -> None:
        self.trainees = {"": Trainee(config, parts.learner, parts.feed)}
        self._runner, self.meter, self.clock = parts.runner, parts.meter, self.lead.clock

    def sync(self, parameters: Mapping[str, float]) -> None:
        self._runner.sync(parameters)

    def play(self) -> dict[str, Collected]:
        return {"": self._runner.collect(self.lead.feed.demand(), self.clock.t_env)}

    def ready_to_test(self) -> bool:
        return self._runner.ready_to_test()

    def test(self, n_episodes: int) -> dict[str, float]:
        statistics = EpisodeStatistics(self.lead.per_agent, prefix="test_")
        statistics.add_episodes(self._runner.test(n_episodes, self.clock.t_env))
        return statistics.report()

    def experience(self, with_open_episodes: bool) -> State:
        playing = self._runner.state_dict() if with_open_episodes else None
        return {"feed": self.lead.feed.state_dict(), "runner": playing}

    def save(
        self, store: CheckpointStore, score: float | None, parts: dict[PartName, State]
    ) -> None:
        parts["loop"] |= self.lead.state_dict()
        store.save(self.clock.t_env, score, {"learner": self.lead.learner.state_dict(), **parts})

    def load(self, checkpoint: Checkpoint, testing: bool) -> None:
        self.lead.load(checkpoint, testing)

    def rewards_differ(self, checkpoint: Checkpoint) -> bool:
        return self.lead.rewards_differ(checkpoint)

    def load_experience(self, experience: State, parameters: Mapping[str, float] | None) -> None:
        self.lead.feed.load_state_dict(experience["feed"])
        if experience["runner"] and parameters is not None:
            self._runner.sync(parameters)
            self._runner.load_state_dict(experience["runner"])
