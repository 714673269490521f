"""From Unity's rows, one per agent, to a team's steps. No arrays and no sockets.

Unity says nothing of teams but a group id. It has no flag for a team's end or for a death, and an
agent that is disabled comes back under a new id. So groups are given slots, ids are given seats,
and an episode is over when everyone seated has ended.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Protocol

from marl.core.errors import EnvError

Key = tuple[int, int]
"""A kind and a number: an agent's behaviour and id, or what ``team_key`` returns."""


class AgentRow(Protocol):
    """The fields of ``AgentInfoProto`` that seating reads."""

    id: int
    group_id: int
    done: bool
    max_step_reached: bool
    reward: float
    group_reward: float  # the group's, since this agent's own last row


@dataclass(slots=True)
class Turn:
    """One slot's row. Lists have an entry per seat."""

    slot: int
    source: list[int]  # where in the message the seat's new reading is; -1 if it has none
    alive: list[bool]
    rewards: list[float]
    team_reward: float
    first: bool = False
    terminated: bool = False
    truncated: bool = False


def team_key(agent: AgentRow, independent: bool) -> Key:
    """Group 0 is no group: such agents each play alone, or all together."""
    group = agent.group_id
    return (1, agent.id) if independent and not group else (0, group)


class Places:
    """Numbered places. Whoever leaves one gets it back, unless a newcomer has needed it."""

    def __init__(self, size: int = 0) -> None:
        self.holders: list[Key | None] = [None] * size
        self.of: dict[Key, int] = {}
        self._vacant = dict.fromkeys(range(size))  # longest vacant first

    def leave(self, place: int) -> None:
        self._vacant[place] = None

    def admit(self, keys: Iterable[Key]) -> None:
        """Newcomers take the longest vacant places, in order. More are added if those run out."""
        newcomers = []
        for key in keys:
            if key in self.of:
                self._vacant.pop(self.of[key], None)
            else:
                newcomers.append(key)
        for kind, alike in groupby(sorted(newcomers), itemgetter(0)):
            arrivals = list(alike)
            while len(self._vacant) < len(arrivals):
                self.leave(len(self.holders))
                self.holders.append(None)
            foreign = {p for p in self._vacant if (old := self.holders[p]) and old[0] != kind}
            chosen = sorted(self._vacant, key=foreign.__contains__)[: len(arrivals)]
            for key, place in zip(arrivals, sorted(chosen), strict=True):
                if (old := self.holders[place]) is not None:
                    del self.of[old]
                del self._vacant[place]
                self.holders[place], self.of[key] = key, place


@dataclass(slots=True)
class _Member:
    """An agent's part in one episode."""

    team: "_Team"
    key: Key
    seat: int
    total: float  # the episode's group reward as of this agent's last row
    exact: bool  # False if it joined at a moment when nobody knew that total
    live: bool = True


class _Team:
    """One group's episodes.

    Every member gets a copy of the group reward, but over its own intervals. Each therefore keeps
    a running total, and the team's is that of whoever reported last.
    """

    def __init__(self, key: Key, slot: int, n_seats: int) -> None:
        self.key, self.slot, self.n_seats = key, slot, n_seats
        self.seats = Places(n_seats)
        self.members: dict[int, _Member] = {}  # by seat; empty between episodes
        self.alive = [False] * n_seats
        self._rewards = [0.0] * n_seats
        self._total = self._paid = 0.0
        self._before_start = 0.0  # group reward between the last ending and the first decision
        self._survivors: set[Key] = set()  # of the last episode

    def leave(self, member: _Member) -> None:
        member.live = self.alive[member.seat] = False
        self.seats.leave(member.seat)

    def end(self, rows: Sequence[tuple[int, AgentRow, _Member]]) -> Turn | None:
        """Take terminal rows. Returns the episode's ending if nobody is left."""
        for _, agent, member in rows:
            self._rewards[member.seat] += agent.reward
            member.total += agent.group_reward
            self.leave(member)
        if witnesses := self._witnesses([member for _, _, member in rows]):
            # A behaviour's rows are in the order of events, and an agent that dies first misses
            # the rest. Between behaviours there is no order: believe the one with most to tell.
            latest = {member.key[0]: member.total for member in witnesses}
            self._total = max(latest.values(), key=lambda total: abs(total - self._total))
        if any(self.alive):
            return None

        truncated = any(agent.max_step_reached for _, agent, _ in rows)
        source = [-1] * self.n_seats
        for index, agent, member in rows:
            if agent.max_step_reached or not truncated:
                source[member.seat] = index
        turn = self._turn(source, [index >= 0 for index in source])
        turn.terminated, turn.truncated = not truncated, truncated
        self.abandon()
        self._survivors = {member.key for _, _, member in rows}
        return turn

    def abandon(self) -> None:
        for member in self.members.values():
            if member.live:
                self.leave(member)
        self.members, self._survivors = {}, set()
        self._rewards, self._total, self._paid = [0.0] * self.n_seats, 0.0, 0.0

    def decide(
        self, rows: Sequence[tuple[int, AgentRow, Key]], playing: dict[int, _Member]
    ) -> Turn:
        """Take decision rows, and add those who join to ``playing``."""
        first = not self.members
        source = [-1] * self.n_seats
        present, joining = [], []
        for index, agent, key in rows:
            if member := playing.get(key[1]):
                self._rewards[member.seat] += agent.reward
                member.total += agent.group_reward
                source[member.seat] = index
                present.append(member)
            else:
                joining.append((index, agent, key))
        witnesses = self._witnesses(present)
        if joining:
            self._admit([key for _, _, key in joining])
            if first:
                self._before_start = joining[0][1].group_reward
            for index, agent, key in joining:
                member = playing[key[1]] = self._join(key, agent.group_reward, first)
                source[member.seat] = index
                present.append(member)
            witnesses = witnesses or self._witnesses(present)
        if witnesses:
            self._total = witnesses[-1].total
            for member in present:  # they all speak of the same moment
                member.total, member.exact = self._total, True
        turn = self._turn(source, self.alive.copy())
        turn.first = first
        return turn

    def _admit(self, keys: list[Key]) -> None:
        if (size := sum(self.alive) + len(keys)) > self.n_seats:
            team = f"Group {self.key[1]}" if self.key[1] else "The team of agents in no group"
            raise EnvError(
                f"{team} has grown to {size} agents, but the scene began with {self.n_seats} to "
                "a team. Set env_args.team_size to the most that a team can have at once."
            )
        self.seats.admit(keys)

    def _join(self, key: Key, group_reward: float, first: bool) -> _Member:
        """Seat an agent at its first decision. Its own reward precedes any action of its own."""
        seat = self.seats.of[key]
        before = self.members.get(seat)
        if first:
            total, exact = 0.0, True
        elif before and before.key == key:  # it ended by itself, and plays on
            total, exact = before.total + group_reward, before.exact
        elif key in self._survivors:  # it has been counting since the last ending
            total, exact = group_reward - self._before_start, True
        else:
            total, exact = self._total, False
        self._survivors.discard(key)
        self.alive[seat] = True
        self.members[seat] = _Member(self, key, seat, total, exact)
        return self.members[seat]

    def _witnesses(self, reporting: list[_Member]) -> list[_Member]:
        """Whose totals to believe. An estimate serves only when nothing better can come."""
        if exact := [member for member in reporting if member.exact]:
            return exact
        return [] if any(m.live and m.exact for m in self.members.values()) else reporting

    def _turn(self, source: list[int], alive: list[bool]) -> Turn:
        turn = Turn(self.slot, source, alive, self._rewards, self._total - self._paid)
        self._rewards, self._paid = [0.0] * self.n_seats, self._total
        return turn


class Seating:
    """Follows the teams of one scene from message to message."""

    def __init__(self, n_seats: int, independent: bool = True) -> None:
        self.n_seats = n_seats
        self._independent = independent
        self._slots = Places()
        self._teams: dict[int, _Team] = {}  # by slot
        self._playing: dict[int, _Member] = {}  # by agent id

    @property
    def n_slots(self) -> int:
        return len(self._slots.holders)

    def read(
        self, agents: Sequence[AgentRow], kinds: Sequence[int]
    ) -> tuple[list[Turn], list[Turn]]:
        """One message's endings, in the order they happened, and its decisions, in slot order.

        ``kinds`` numbers each row's behaviour. Endings are settled before anyone is admitted,
        since a revived agent can arrive in the message that ends its team's episode.
        """
        playing = self._playing
        ending: dict[_Team, list[tuple[int, AgentRow, _Member]]] = defaultdict(list)
        deciding: dict[Key, list[tuple[int, AgentRow, Key]]] = defaultdict(list)
        asking: set[int] = set()
        for index, agent in enumerate(agents):
            agent_id = agent.id
            member = playing.get(agent_id)
            if agent.done:
                if member:  # or else it never decided, and took no part
                    ending[member.team].append((index, agent, playing.pop(agent_id)))
                continue
            if agent_id in asking:  # actions go by position, so the later ones would all shift
                raise EnvError(f"Agent {agent_id} asked twice for a decision in one message.")
            asking.add(agent_id)
            key = team_key(agent, self._independent)
            deciding[key].append((index, agent, (kinds[index], agent_id)))
            if member and member.team.key != key:  # moved to another group
                member.team.leave(playing.pop(agent_id))
                ending.setdefault(member.team, [])

        last_row = {team: rows[-1][0] if rows else -1 for team, rows in ending.items()}
        endings = [
            turn
            for team in sorted(ending, key=last_row.__getitem__)
            if (turn := team.end(ending[team]))
        ]
        for turn in endings:
            self._slots.leave(turn.slot)
        self._slots.admit(deciding)
        decisions = [self._team(key).decide(rows, playing) for key, rows in deciding.items()]
        return endings, sorted(decisions, key=attrgetter("slot"))

    def abandon(self) -> None:
        """Forget the open episodes, as after a reset, which sends no terminal rows."""
        self._playing.clear()
        for slot, team in self._teams.items():
            team.abandon()
            self._slots.leave(slot)

    def _team(self, key: Key) -> _Team:
        slot = self._slots.of[key]
        if slot not in self._teams or self._teams[slot].key != key:
            self._teams[slot] = _Team(key, slot, self.n_seats)
        return self._teams[slot]
