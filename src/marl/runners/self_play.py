"""Self-play as in ML-Agents: one side learns, against earlier selves of the others, in turns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

import numpy as np

from marl.config.run import SelfPlaySettings
from marl.core.clock import Clock
from marl.core.stateful import State
from marl.core.teams import Team
from marl.runners.acting import Snapshots
from marl.runners.arena import Lineup, Player, Result

# The roles that are not a snapshot's number.
LEARNING, LATEST = -2, -1


def elo_change(rating: float, opponent: float, score: float) -> float:
    """``K (score - 1 / (1 + 10^((opponent - rating) / 400)))``, with ML-Agents' K = 1."""
    return score - 1 / (1 + 10 ** ((opponent - rating) / 400))


@dataclass
class Snapshot:
    state: State
    t_env: int  # it explores as it did then
    elo: float


class Pool:
    """One behaviour's earlier selves, and which of them plays when it is not learning."""

    def __init__(self, settings: SelfPlaySettings, snapshots: Snapshots, clock: Clock) -> None:
        self.settings, self._snapshots, self._clock = settings, snapshots, clock
        self.elo = settings.initial_elo
        self.kept: dict[int, Snapshot] = {}  # by number, the oldest first
        self.opponent = LATEST
        self._saved_at = 0  # in its own agent steps
        self._steps_to_swap = 0
        self._players: dict[int, Player] = {}

    def player(self, number: int) -> Player:
        if number not in self._players:
            snapshot = self.kept[number]
            controller = self._snapshots.revive(snapshot.state)
            self._players[number] = Player(controller, "train", snapshot.t_env)
        return self._players[number]

    def rating(self, role: int) -> float:
        return self.kept[role].elo if role >= 0 else self.elo

    def rate(self, role: int, change: float) -> None:
        if role >= 0:
            self.kept[role].elo += change
        else:
            self.elo += change

    def advance(self, opposing_steps: int, playing: set[int], rng: np.random.Generator) -> None:
        """Save and swap, if due. The snapshots in ``playing`` stay until their episodes end."""
        settings, clock = self.settings, self._clock
        if not self.kept or clock.agent_steps - self._saved_at >= settings.save_steps:
            number = max(self.kept, default=-1) + 1
            self.kept[number] = Snapshot(self._snapshots.take(), clock.t_env, self.elo)
            self._saved_at = clock.agent_steps
        recent = list(self.kept)[-settings.pool_size :]
        self._steps_to_swap -= opposing_steps
        if self._steps_to_swap <= 0:
            is_latest = rng.random() < settings.play_against_latest_model_ratio
            self.opponent = LATEST if is_latest else int(rng.choice(recent))
            self._steps_to_swap = settings.swap_steps
        for number in self.kept.keys() - {*recent, *playing, self.opponent}:
            del self.kept[number]
            self._players.pop(number, None)

    def state_dict(self) -> State:
        return {
            "elo": self.elo,
            "kept": [[number, asdict(snapshot)] for number, snapshot in self.kept.items()],
            "counters": [self.opponent, self._saved_at, self._steps_to_swap],
        }

    def load_state_dict(self, state: State) -> None:
        self.elo = state["elo"]
        self.kept = {number: Snapshot(**snapshot) for number, snapshot in state["kept"]}
        self.opponent, self._saved_at, self._steps_to_swap = state["counters"]


class SelfPlay:
    """Whose turn it is to learn, against whom, and how they are rated."""

    def __init__(self, teams: Sequence[Team], pools: Mapping[str, Pool]) -> None:
        self._teams, self.pools = teams, pools
        self.side = min(team.side for team in teams)
        self._steps_in_turn = 0  # agent steps

    def lineup(self, learning: set[str], frozen: set[str]) -> Lineup:
        """Passes the turn on if it is over, or if nobody on that side is ``learning``."""
        teams = [team for team in self._teams if team.behaviour in learning]
        lead = next((team for team in teams if team.side == self.side), None)
        if not lead or self._steps_in_turn >= self.pools[lead.behaviour].settings.turn_steps:
            sides = sorted({team.side for team in teams})
            self.side = next((side for side in sides if side > self.side), sides[0])
            self._steps_in_turn = 0

        def role(team: Team) -> int:
            if team.side == self.side or team.behaviour in frozen:
                return LEARNING if team.behaviour in learning else LATEST
            return self.pools[team.behaviour].opponent

        return tuple(map(role, self._teams))

    def count(self, agent_steps: Mapping[str, int], results: Iterable[Result]) -> None:
        """Take in a round: each behaviour's steps as a learner, and its episodes' results."""
        own = {team.behaviour for team in self._teams if team.side == self.side}
        self._steps_in_turn += max(agent_steps.get(behaviour, 0) for behaviour in own)
        for result in results:
            learner = self._teams[result.team]
            rivals = [
                (self.pools[team.behaviour], role)
                for team, role in zip(self._teams, result.lineup, strict=True)
                if team.side != learner.side
            ]
            pool = self.pools[learner.behaviour]
            opponent = fmean(rival.rating(role) for rival, role in rivals)
            change = elo_change(pool.elo, opponent, result.score)
            pool.rate(LEARNING, change)
            for rival, role in rivals:
                rival.rate(role, -change / len(rivals))

    def state_dict(self) -> State:
        return {"side": self.side, "steps_in_turn": self._steps_in_turn}

    def load_state_dict(self, state: State) -> None:
        self.side, self._steps_in_turn = state["side"], state["steps_in_turn"]
