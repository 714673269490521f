"""Checkpoints against one another, in a game of two sides."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

from marl.checkpoints.checkpoint import Checkpoint
from marl.checkpoints.policy import players_of
from marl.core.errors import ConfigError
from marl.core.seeding import Stream, generator
from marl.core.teams import Team
from marl.deploy.stage import Stage
from marl.envs.match import Match
from marl.runners.arena import Arena, Player


@dataclass(frozen=True)
class Pairing:
    """``home`` plays the first side, and the counts are its."""

    home: str
    away: str
    won: int
    drawn: int
    lost: int


class Tournament:
    """``entrants`` has None for random play. All act as they do in tests."""

    def __init__(
        self, match: Match, stage: Stage, entrants: Mapping[str, Checkpoint | None]
    ) -> None:
        self._teams, self._stage = match.teams, stage
        self._sides = sorted({team.side for team in match.teams})
        if len(self._sides) != 2:
            names = ", ".join(team.name for team in match.teams)
            raise ConfigError(f"A tournament needs a game of two sides, but this has {names}.")
        at_random = {team.behaviour: Player() for team in match.teams}
        self._names = list(entrants)
        self._players = [players_of(c, match.teams) if c else at_random for c in entrants.values()]
        self._arena = Arena(match, self._cast)
        self._scorer = self._teams[0]

    def play(self, n_games: int) -> Iterator[Pairing]:
        """Every two meet on both sides, as far as each has the behaviours for them."""
        stage, pairs = self._stage, list(permutations(range(len(self._names)), 2))
        pairs = [pair for pair in pairs if all(map(self._can_play, pair, self._sides))]
        if idle := {*range(len(self._names))}.difference(*pairs):
            raise ConfigError(f"{self._names[min(idle)]} has nobody to play the other side.")
        for pair in pairs:
            # A side's results are read from its recorded episodes, and random play has none.
            side = int(self._player(pair[0], self._sides[0]).controller is None)
            self._scorer = next(team for team in self._teams if team.side == self._sides[side])
            lineup = tuple(pair[self._sides.index(team.side)] for team in self._teams)
            rng = generator(stage.seed, Stream.TEST_ACTIONS)
            games = self._arena.play(lineup, n_games, stage.seeds(), rng)[self._scorer.behaviour]
            counts = [sum(int(game.info[key]) for game in games) for key in ("won", "lost")]
            won, lost = counts[side], counts[1 - side]
            home, away = (self._names[entrant] for entrant in pair)
            yield Pairing(home, away, won, len(games) - won - lost, lost)

    def _can_play(self, entrant: int, side: int) -> bool:
        return all(t.behaviour in self._players[entrant] for t in self._teams if t.side == side)

    def _player(self, entrant: int, side: int) -> Player:
        return self._players[entrant][next(t.behaviour for t in self._teams if t.side == side)]

    def _cast(self, team: Team, entrant: int) -> Player:
        player = self._players[entrant][team.behaviour]
        return player._replace(rewards=self._stage.rewards) if team is self._scorer else player
