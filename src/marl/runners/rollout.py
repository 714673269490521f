"""One controller playing in one environment."""

from collections.abc import Sequence

import numpy as np

from marl.controllers.base import Controller, Situation
from marl.core.collection import Collected, Demand
from marl.core.episode import Episode, EpisodeSummary
from marl.core.readings import put_on
from marl.core.rewards import RewardSettings
from marl.core.seeding import EpisodeSeeds
from marl.core.stateful import State
from marl.envs.contract import Environment, Rows
from marl.envs.rows import rows_state
from marl.runners.base import Spectator
from marl.runners.seat import Seat
from marl.runners.watchdog import Watchdog


class Rollout:
    """Slots play on without pause, so episodes stay open from one call to the next."""

    def __init__(
        self,
        env: Environment,
        controller: Controller,
        rewards: RewardSettings,
        spectators: Sequence[Spectator] = (),
        watchdog: Watchdog | None = None,
    ) -> None:
        self.env, self._spectators = env, spectators
        self._seat = Seat(
            controller, rewards, watchdog or Watchdog(env.spec.actions), env.readings_device
        )
        self._rows: Rows | None = None

    @property
    def started(self) -> bool:
        return self._rows is not None

    def start(self, seeds: EpisodeSeeds) -> None:
        self._seat.recorder.forget()
        self._take(self.env.reset(seeds))

    def stop(self) -> None:
        """Give up the open episodes, as someone else is about to play in the environment."""
        self._rows = None

    def step(self, situation: Situation, into: Collected) -> None:
        assert self._rows is not None, "start() comes first"
        actions = self._seat.answer(self._rows, situation, into)
        for episode, summary in self._take(self.env.step(actions)):
            into.episodes.append(episode)
            into.summaries.append(summary)

    def pursue(self, demand: Demand, began: int, rng: np.random.Generator, into: Collected) -> None:
        """One step towards ``demand``, in a round that began at step ``began``."""
        self.step(Situation("random" if demand.random else "train", began + into.steps, rng), into)
        if demand.fragment:
            self.cut(into, demand.fragment)

    def cut(self, into: Collected, at_least: int = 1) -> None:
        assert self._rows is not None, "start() comes first"
        self._seat.cut(self._rows, into, at_least)

    def play(
        self, n_episodes: int, seeds: EpisodeSeeds, situation: Situation
    ) -> list[EpisodeSummary]:
        """The first ``n_episodes`` to begin after a fresh start.

        The first to end would be the short ones. These also have the first of ``seeds``, however
        many slots there are.
        """
        self.start(seeds)
        counted: set[int] = set()  # the slots whose open episode is one of them
        summaries: list[EpisodeSummary] = []
        while len(summaries) < n_episodes:
            assert self._rows is not None
            room = n_episodes - len(summaries) - len(counted)
            starting = self._rows.slot[self._rows.first].tolist()
            counted.update([slot for slot in starting if slot not in counted][:room])
            ended = Collected()
            self.step(situation, ended)
            for episode, summary in zip(ended.episodes, ended.summaries, strict=True):
                if episode.slot in counted:
                    counted.remove(episode.slot)
                    summaries.append(summary)
        return summaries

    def snapshot(self) -> State | None:
        """The open episodes, or None if the environment can't go on from where it is."""
        if self._rows is None or (world := self.env.snapshot()) is None:
            return None
        return {"env": world, "rows": rows_state(self._rows), **self._seat.state_dict()}

    def restore(self, snapshot: State) -> None:
        self.env.restore(snapshot["env"])
        self._rows = rows = Rows(**snapshot["rows"])
        rows.view = {name: put_on(self._seat.devices.get(name), x) for name, x in rows.view.items()}
        self._seat.load_state_dict(snapshot)

    def _take(self, rows: Rows) -> list[tuple[Episode, EpisodeSummary]]:
        self._rows = rows
        for spectator in self._spectators:
            spectator.see(self.env, rows)
        return self._seat.recorder.see(rows)
