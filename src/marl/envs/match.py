"""The contract for games of several teams, each of which gets rows of its own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from marl.core.seeding import EpisodeSeeds
from marl.core.stateful import State
from marl.core.teams import Team, team_name
from marl.envs.contract import Actions, Contest, Environment, Rows
from marl.envs.random_play import random_actions


class Match(ABC):
    """As an ``Environment``, but every call takes and returns an item for each of ``teams``.

    Each team numbers its own slots, and may have nothing to report.
    """

    teams: Sequence[Team]
    exclusive: bool = False

    @abstractmethod
    def reset(self, seeds: EpisodeSeeds) -> list[Rows]: ...

    @abstractmethod
    def step(self, actions: Sequence[Actions]) -> list[Rows]: ...

    @abstractmethod
    def alone(self, team: Team) -> dict[str, object]:
        """The ``env_args`` under which the same game is an ``Environment`` for that team."""

    def results(self, team: int, rows: Rows) -> np.ndarray:
        """For each ending row of the latest report: 1 for a win, 0 for a loss, 0.5 for a draw.

        As in ML-Agents, the sign of the last reward decides. A time limit is a draw.
        """
        last = (rows.team_reward + rows.rewards.mean(1)) * rows.terminated
        return (np.sign(last[: rows.n_ended]) + 1) / 2

    @abstractmethod
    def set_testing(self, testing: bool) -> None: ...

    @abstractmethod
    def set_parameters(self, parameters: Mapping[str, float]) -> None: ...

    def snapshot(self) -> State | None:
        return None

    def restore(self, snapshot: State) -> None:
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class ContestMatch(Match):
    """Both sides of a ``Contest``."""

    def __init__(self, env: Contest) -> None:
        self._envs = sorted([env, env.rival()], key=lambda side: side.staging.team)
        self.teams = [
            Team(team_name(side.staging.behaviour, side.staging.team), side.spec)
            for side in self._envs
        ]

    def reset(self, seeds: EpisodeSeeds) -> list[Rows]:
        return [env.reset(replace(seeds)) for env in self._envs]

    def step(self, actions: Sequence[Actions]) -> list[Rows]:
        for env, others in zip(self._envs, reversed(actions), strict=True):
            env.expect(others)
        return [env.step(own) for env, own in zip(self._envs, actions, strict=True)]

    def alone(self, team: Team) -> dict[str, object]:
        return {"team": team.side}

    def set_testing(self, testing: bool) -> None:
        for env in self._envs:
            env.set_testing(testing)

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        for env in self._envs:
            env.set_parameters(parameters)

    def snapshot(self) -> State | None:
        sides = [env.snapshot() for env in self._envs]
        return None if None in sides else {"sides": sides}

    def restore(self, snapshot: State) -> None:
        for env, own in zip(self._envs, snapshot["sides"], strict=True):
            env.restore(own)

    def close(self) -> None:
        for env in self._envs:
            env.close()


class Viewpoint(Environment):
    """One team of a match, while the others play at random."""

    def __init__(self, match: Match, team: int, rng: np.random.Generator) -> None:
        self._match, self._team, self._rng = match, team, rng
        self.spec, self.n_slots = match.teams[team].spec, 0

    def reset(self, seeds: EpisodeSeeds) -> Rows:
        return self._own(self._match.reset(seeds))

    def step(self, actions: Actions) -> Rows:
        every = [
            random_actions(team.spec.actions, rows.view["avail_actions"][rows.n_ended :], self._rng)
            for team, rows in zip(self._match.teams, self._rows, strict=True)
        ]
        every[self._team] = actions
        return self._own(self._match.step(every))

    def _own(self, rows: list[Rows]) -> Rows:
        self._rows = rows
        self.n_slots = max(self.n_slots, int(rows[self._team].slot.max(initial=-1)) + 1)
        return rows[self._team]
