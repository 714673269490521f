"""Several controllers playing in one match."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from marl.controllers.actor import Actor
from marl.controllers.base import Controller, Situation
from marl.core.collection import Collected
from marl.core.episode import EpisodeSummary
from marl.core.rewards import RewardSettings
from marl.core.seeding import EpisodeSeeds
from marl.core.stateful import State
from marl.core.teams import Team
from marl.envs.contract import Actions, Rows
from marl.envs.match import Match
from marl.envs.random_play import random_actions
from marl.envs.rows import rows_state, rows_where
from marl.runners.seat import Seat
from marl.runners.watchdog import Watchdog

Lineup = tuple[int, ...]
"""A role for each team. What the numbers mean is for the arena's ``cast`` to say."""

Slots = TypeVar("Slots", int, np.ndarray)
_NOBODY = np.iinfo(np.int64).min


class Player(NamedTuple):
    """With no controller it plays at random. With ``rewards``, its episodes are recorded."""

    controller: Controller | None = None
    mode: Literal["train", "test", "random"] = "test"
    t_env: int = 0
    rewards: RewardSettings | None = None


class Result(NamedTuple):
    """Of one recorded episode."""

    team: int
    lineup: Lineup
    score: float  # 1 for a win, 0 for a loss, 0.5 for a draw


class Arena:
    """An episode keeps the ``lineup`` that it began with.

    So no policy takes over another's memory, and every result has a known opponent.
    """

    def __init__(
        self, match: Match, cast: Callable[[Team, int], Player], longest_episode: int | None = None
    ) -> None:
        self.match, self._cast = match, cast
        self._watchdogs = [Watchdog(team.spec.actions, longest_episode) for team in match.teams]
        self.lineup: Lineup = (0,) * len(match.teams)
        self.decisions: Counter[str] = Counter()  # by behaviour: agent steps in any role
        self.on_rows: Callable[[Rows], None] = lambda rows: None  # a recorded player's
        self.stop()

    @property
    def started(self) -> bool:
        return bool(self._rows)

    @property
    def n_slots(self) -> int:
        return max(map(len, self._lineups))

    def roles(self, team: int) -> set[int]:
        """Those that it has in open episodes."""
        return set(np.concatenate(self._lineups)[:, team].tolist())

    def start(self, seeds: EpisodeSeeds) -> None:
        self.stop()
        self._take(self.match.reset(seeds), {})

    def stop(self) -> None:
        """Give up the open episodes."""
        n_teams = len(self.match.teams)
        self._rows: list[Rows] = []
        self._lineups = [np.zeros((0, n_teams), np.int64)] * n_teams  # each [slots, teams]
        self._seats: dict[tuple[int, int], Seat | Actor] = {}  # by team and role

    def step(self, rng: np.random.Generator, into: Mapping[str, Collected]) -> list[Result]:
        """``into`` has a round for each behaviour that is recorded."""
        actions = [self._answer(team, rng, into) for team in range(len(self._rows))]
        return self._take(self.match.step(actions), into)

    def cut(self, behaviour: str, into: Collected, at_least: int = 1) -> None:
        for (team, _), seat in sorted(self._seats.items(), key=lambda item: item[0]):
            if isinstance(seat, Seat) and self.match.teams[team].behaviour == behaviour:
                fragments = Collected()
                seat.cut(self._rows[team], fragments, at_least)
                into.episodes += [
                    replace(e, slot=self._slot(team, e.slot)) for e in fragments.episodes
                ]

    def play(
        self, lineup: Lineup, n_episodes: int, seeds: EpisodeSeeds, rng: np.random.Generator
    ) -> dict[str, list[EpisodeSummary]]:
        """By behaviour, the first ``n_episodes`` that each recorded team begins after a reset."""
        self.lineup, teams = lineup, self.match.teams
        self.start(seeds)
        room = {
            i: n_episodes for i, role in enumerate(lineup) if self._cast(teams[i], role).rewards
        }
        counted: set[int] = set()
        summaries: dict[str, list[EpisodeSummary]] = defaultdict(list)
        while counted or all(room.values()):  # an ally that never appears is not waited for
            for team in room:
                starting = self._slot(team, self._rows[team].slot[self._rows[team].first]).tolist()
                added = [slot for slot in starting if slot not in counted][: room[team]]
                counted.update(added)
                room[team] -= len(added)
            ended: dict[str, Collected] = defaultdict(Collected)
            self.step(rng, ended)
            for behaviour, own in ended.items():
                for episode, summary in zip(own.episodes, own.summaries, strict=True):
                    if episode.slot in counted:
                        counted.remove(episode.slot)
                        summaries[behaviour].append(summary)
        return summaries

    def snapshot(self) -> State | None:
        """The open episodes, or None if the match can't go on from where it is."""
        world = self.match.snapshot() if self.started else None
        if world is None:
            return None
        return {
            "match": world,
            "rows": [rows_state(rows) for rows in self._rows],
            "lineups": self._lineups,
            "seats": [[*key, seat.state_dict()] for key, seat in self._seats.items()],
        }

    def restore(self, snapshot: State) -> None:
        self.match.restore(snapshot["match"])
        self._rows, self._lineups = [Rows(**rows) for rows in snapshot["rows"]], snapshot["lineups"]
        for team, role, state in snapshot["seats"]:
            self._seat(team, role).load_state_dict(state)

    def _slot(self, team: int, slot: Slots) -> Slots:
        """A number that no other team's slot has, as one learner may play for several."""
        return slot * len(self.match.teams) + team

    def _seat(self, team: int, role: int) -> Seat | Actor:
        if (team, role) not in self._seats:
            controller, *_, rewards = self._cast(self.match.teams[team], role)
            assert controller is not None
            seat = (
                Seat(controller, rewards, self._watchdogs[team]) if rewards else Actor(controller)
            )
            self._seats[team, role] = seat
        return self._seats[team, role]

    def _answer(
        self, team: int, rng: np.random.Generator, into: Mapping[str, Collected]
    ) -> Actions:
        rows, playing = self._rows[team], self.match.teams[team]
        waiting = np.arange(len(rows)) >= rows.n_ended
        allowed = rows.view["avail_actions"][waiting]
        roles = self._lineups[team][rows.slot[waiting], team]
        self.decisions[playing.behaviour] += int(rows.view["acts"][waiting].sum())
        answers = []
        for role, own in _by_role(rows, waiting, roles):
            player = self._cast(playing, role)
            seat = None if player.controller is None else self._seat(team, role)
            if isinstance(seat, Seat):
                collected = into[playing.behaviour]
                situation = Situation(player.mode, player.t_env + collected.steps, rng)
                answers.append(seat.answer(own, situation, collected))
            elif isinstance(seat, Actor):
                answers.append(seat.decide(own, Situation(player.mode, player.t_env, rng)).actions)
            else:
                answers.append(random_actions(playing.spec.actions, allowed[roles == role], rng))
        if len(answers) < 2:
            return answers[0] if answers else random_actions(playing.spec.actions, allowed, rng)
        order = roles.argsort(kind="stable").argsort()
        return Actions(*(np.concatenate(parts)[order] for parts in zip(*answers, strict=True)))

    def _take(self, reports: list[Rows], into: Mapping[str, Collected]) -> list[Result]:
        self._rows, results = reports, []
        for team, rows in enumerate(reports):
            playing, lineups = self.match.teams[team], self._line_up(team, rows)
            for role, own in _by_role(rows, np.ones(len(rows), bool), lineups[:, team]):
                if not self._cast(playing, role).rewards:
                    continue
                seat = self._seat(team, role)
                assert isinstance(seat, Seat)
                self.on_rows(own)
                for episode, summary in seat.recorder.see(own):
                    row = int(rows.slot[: rows.n_ended].searchsorted(episode.slot))
                    score = float(self.match.results(team, rows)[row])
                    results.append(Result(team, tuple(lineups[row].tolist()), score))
                    summary.info = {**summary.info, "won": score == 1, "lost": score == 0}
                    episode.slot = self._slot(team, episode.slot)
                    into[playing.behaviour].episodes.append(episode)
                    into[playing.behaviour].summaries.append(summary)
            if rows.n_ended:
                self._dismiss(team)
        return results

    def _line_up(self, team: int, rows: Rows) -> np.ndarray:
        """Gives new episodes the present lineup. Returns each row's, ``[R, teams]``."""
        if (missing := rows.slot.max(initial=-1) + 1 - len(self._lineups[team])) > 0:
            grown = [(0, missing), (0, 0)]
            self._lineups[team] = np.pad(self._lineups[team], grown, constant_values=_NOBODY)
        table = self._lineups[team]
        lineups = table[rows.slot]
        starting = rows.first | (lineups[:, team] == _NOBODY)
        lineups[starting] = table[rows.slot[starting]] = self.lineup
        return lineups

    def _dismiss(self, team: int) -> None:
        roles = self.roles(team) | {self.lineup[team]}
        for key in [key for key in self._seats if key[0] == team and key[1] not in roles]:
            del self._seats[key]


def _by_role(rows: Rows, among: np.ndarray, roles: np.ndarray) -> Iterator[tuple[int, Rows]]:
    """In rising order. ``roles`` has an entry for each row that is ``among`` those wanted."""
    distinct: Sequence[int] = sorted(set(roles.tolist()))
    for role in distinct:
        chosen = among.copy()
        chosen[among] = roles == role
        yield role, rows if len(distinct) == 1 else rows_where(rows, chosen)
