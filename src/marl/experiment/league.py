"""Training a policy for each behaviour, side by side or against one another."""

from collections.abc import Iterator, Mapping
from statistics import fmean

from marl.checkpoints.checkpoint import Checkpoint, PartName
from marl.checkpoints.store import CheckpointStore, Saved
from marl.config.behaviours import Behaviour
from marl.core.clock import Clock
from marl.core.collection import Collected
from marl.core.stateful import State
from marl.experiment.meter import SimulationMeter
from marl.experiment.statistics import EpisodeStatistics
from marl.experiment.training import Trainee, Training
from marl.learners.base import UpdateResult
from marl.runners.league import LeagueRunner


class League(Training):
    """The run's clock is the sum of its trainees'.

    ``resumed`` are the behaviours that a checkpoint is to be loaded for.
    """

    def __init__(
        self,
        runner: LeagueRunner,
        behaviours: Mapping[str, Behaviour],
        trainees: dict[str, Trainee],
        resumed: set[str],
    ) -> None:
        self.trainees, self.clock, self.meter = trainees, Clock(), SimulationMeter()
        self._runner, self._behaviours, self._resumed = runner, behaviours, resumed
        self._pools = runner.self_play.pools if runner.self_play else {}
        self._test_returns: dict[str, float] = {}

    @property
    def learning(self) -> dict[str, Trainee]:
        return {
            name: trainee
            for name, trainee in self.trainees.items()
            if not (own := self._behaviours[name]).frozen
            and not (own.has_own_t_max and trainee.clock.t_env >= own.config.settings.t_max)
        }

    def sync(self, parameters: Mapping[str, float]) -> None:
        self._runner.sync(parameters)

    def play(self) -> dict[str, Collected]:
        return self._runner.collect({name: t.feed.demand() for name, t in self.learning.items()})

    def store(self, rounds: Mapping[str, Collected]) -> list[str]:
        for collected in rounds.values():
            self.clock.count(collected)
        return super().store(rounds)

    def updates(self) -> Iterator[UpdateResult]:
        for result in super().updates():
            self.clock.updates += 1
            yield result

    def ready_to_test(self) -> bool:
        return self._runner.ready_to_test()

    def test(self, n_episodes: int) -> dict[str, float]:
        """With several behaviours, ``test_return_mean`` is the mean of theirs."""
        with self.meter.counting():
            played = self._runner.test(n_episodes, self.clock.t_env, self.meter.count)
        reports = {}
        for name, summaries in played.items():
            statistics = EpisodeStatistics(self.trainees[name].per_agent, prefix="test_")
            statistics.add_episodes(summaries)
            reports[name] = statistics.report()
        self._test_returns = {name: own["test_return_mean"] for name, own in reports.items()}
        return self.labelled(reports) | {"test_return_mean": fmean(self._test_returns.values())}

    def playing_statistics(self) -> dict[str, float]:
        """With several behaviours, ``elo`` is the first's."""
        ratings = {name: {"elo": pool.elo} for name, pool in self._pools.items()}
        steps = {name: {"agent_steps": t.clock.agent_steps} for name, t in self.trainees.items()}
        statistics = super().playing_statistics() | self.labelled(steps) | self.labelled(ratings)
        return statistics | ratings.get(next(iter(self.trainees)), {})

    def experience(self, with_open_episodes: bool) -> State:
        return {
            "feeds": {name: trainee.feed.state_dict() for name, trainee in self.trainees.items()},
            "runner": self._runner.state_dict() if with_open_episodes else None,
            "roles": self._roles(),
        }

    def save(
        self, store: CheckpointStore, score: float | None, parts: dict[PartName, State]
    ) -> None:
        behaviours = {}
        for name, trainee in self.trainees.items():
            t_env = trainee.clock.t_env
            loop = parts["loop"] | {"attended": t_env, "tested": None, "tried": 0}
            behaviours[name] = Saved(
                t_env,
                None if score is None else self._test_returns.get(name),
                self.values_alone(name),
                trainee.learner.spec,
                {"learner": trainee.learner.state_dict(), "loop": loop | trainee.state_dict()},
            )
        parts["loop"]["clock"] = self.clock.state_dict()
        if self_play := self._runner.self_play:
            pools = {name: pool.state_dict() for name, pool in self._pools.items()}
            parts["loop"]["self_play"] = {"turn": self_play.state_dict(), "pools": pools}
        store.save(self.clock.t_env, score, parts, behaviours)

    def values_alone(self, name: str) -> dict[str, object]:
        """The record of a run of that behaviour alone, in which the others act at random."""
        values = self.trainees[name].config.values
        team = next(team for team in self._runner.teams if team.behaviour == name)
        return values | {"env_args": values["env_args"] | self._runner.match.alone(team)}

    def load(self, checkpoint: Checkpoint, testing: bool) -> None:
        for name in self._resumed:
            own = checkpoint.of(name)
            own.require_spec(self.trainees[name].learner.spec)
            self.trainees[name].load(own, testing)
        state = checkpoint.read("loop")
        self.clock.load_state_dict(state["clock"])
        if self._runner.self_play and "self_play" in state:
            self._runner.self_play.load_state_dict(state["self_play"]["turn"])
            for name in self._resumed:
                self._pools[name].load_state_dict(state["self_play"]["pools"][name])

    def rewards_differ(self, checkpoint: Checkpoint) -> bool:
        return any(self.trainees[n].rewards_differ(checkpoint.of(n)) for n in self._resumed)

    def load_experience(self, experience: State, parameters: Mapping[str, float] | None) -> None:
        for name in self._resumed:
            self.trainees[name].feed.load_state_dict(experience["feeds"][name])
        is_alike = self._resumed == self.trainees.keys() and experience["roles"] == self._roles()
        if experience["runner"] and is_alike and parameters is not None:
            self._runner.sync(parameters)
            self._runner.load_state_dict(experience["runner"])

    def _roles(self) -> State:
        """Open episodes can go on only if their players are what they were."""
        frozen = {name: own.frozen for name, own in self._behaviours.items()}
        return {"frozen": frozen, "self_play": bool(self._pools)}
