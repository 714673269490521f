from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest

from marl.core.errors import EnvError
from marl.unity.seating import Seating


@dataclass
class Row:
    id: int
    group_id: int = 1
    done: bool = False
    max_step_reached: bool = False
    reward: float = 0.0
    group_reward: float = 0.0
    seat: int = 0  # the truth, which Unity does not send


def read(seating, *rows, kinds=None):
    return seating.read(rows, kinds or [0] * len(rows))


class Area:
    """A team that follows the rules of Unity's runtime, and knows its true returns.

    Its first agent decides on the cycle and never dies, so the episode's start is never in doubt.
    """

    def __init__(self, group, size, ids, rng):
        self.group, self.ids, self.rng = group, ids, rng
        self.agents = [self.spawn(seat) for seat in range(size)]
        self.decided = set()
        self.team_return, self.returns, self.finished = 0.0, np.zeros(size), []

    def spawn(self, seat):
        return Row(next(self.ids), self.group, seat=seat)

    def send(self, agent, **flags):
        row = Row(**{**vars(agent), **flags})
        agent.reward = agent.group_reward = 0.0
        (self.decided.discard if row.done else self.decided.add)(agent.seat)
        return row

    def tick(self, on_cycle):
        rng, rows = self.rng, []
        if self.decided:
            self.earn(float(rng.integers(-2, 5)))
            seat = int(rng.integers(len(self.agents)))
            if seat and seat in self.decided and rng.random() < 0.2:
                rows.append(self.send(self.agents[seat], done=True))
                self.agents[seat] = None
            elif self.agents.count(None) == 1 and rng.random() < 0.3:
                seat = self.agents.index(None)  # with one vacancy, there is one right seat
                self.agents[seat] = self.spawn(seat)
                if not on_cycle:
                    rows.append(self.send(self.agents[seat]))
                    return rows
            if not rows and len(self.decided) == len(self.living()) and rng.random() < 0.15:
                self.earn(100.0)
                cut = bool(rng.random() < 0.5)
                rows += [self.send(a, done=True, max_step_reached=cut) for a in self.living()]
                self.finished.append((self.team_return, self.returns.tolist(), cut))
                self.team_return, self.returns = 0.0, self.returns * 0
                self.agents = [agent or self.spawn(n) for n, agent in enumerate(self.agents)]
        if on_cycle:
            rows += [self.send(a) for a in sorted(self.living(), key=lambda a: a.id)]
        return rows

    def living(self):
        return [agent for agent in self.agents if agent]

    def earn(self, amount):
        self.team_return += amount
        for agent in self.living():
            agent.group_reward += amount
            agent.reward += agent.seat
            self.returns[agent.seat] += agent.seat * (agent.seat in self.decided)


@pytest.mark.parametrize("seed", range(30))
def test_random_scenes_keep_seats_and_returns(seed):
    rng, ids = np.random.default_rng(seed), count()
    size, period = int(rng.integers(1, 6)), int(rng.integers(1, 6))
    areas = [Area(group, size, ids, rng) for group in range(1, int(rng.integers(2, 5)))]
    seating, going, finished = Seating(size), {}, [[] for _ in areas]
    for tick in range(600):
        rows = [row for area in areas for row in area.tick(tick % period == 0)]
        endings, decisions = read(seating, *rows)
        answered = []
        for turn in endings + decisions:
            assert turn.first == (turn.slot not in going)
            total = going.setdefault(turn.slot, np.zeros(1 + size))
            total += [turn.team_reward, *turn.rewards]
            for seat, index in enumerate(turn.source):
                if index >= 0:
                    assert (rows[index].seat, rows[index].group_id) == (seat, turn.slot + 1)
                    answered += [index] * (not rows[index].done)
            if turn.terminated or turn.truncated:
                finished[turn.slot].append((total[0], total[1:].tolist(), turn.truncated))
                del going[turn.slot]
        assert sorted(answered) == [index for index, row in enumerate(rows) if not row.done]
    assert finished == [area.finished for area in areas] and all(finished)


def test_agents_who_take_turns_get_each_reward_once_and_on_time():
    seating = Seating(2)
    read(seating, Row(0), Row(1))
    read(seating, Row(0, done=True), Row(1, done=True))
    # Rewards after the ending: 1 (before any action), then 2, 4, 8 and 16.
    turns = [
        read(seating, Row(0, group_reward=1))[1][0],
        read(seating, Row(1, group_reward=1 + 2))[1][0],
        read(seating, Row(0, group_reward=2 + 4))[1][0],
        read(seating, Row(1, group_reward=4 + 8))[1][0],
        read(seating, Row(0, done=True, group_reward=8 + 16), Row(1, done=True, group_reward=16))[
            0
        ][0],
    ]
    assert [turn.team_reward for turn in turns] == [0, 2, 4, 8, 16]


def test_a_latecomer_carries_the_reward_on_when_the_founders_are_dead():
    seating = Seating(2)
    read(seating, Row(0))
    read(seating, Row(1))
    assert read(seating, Row(0, done=True, group_reward=1)) == ([], [])
    (ending,), _ = read(seating, Row(1, done=True, group_reward=101))
    assert ending.team_reward == 101


def test_an_agent_that_ends_alone_plays_on_in_its_teams_episode():
    seating = Seating(2)
    read(seating, Row(0), Row(1))
    endings, (turn,) = read(seating, Row(1, done=True, reward=3, group_reward=5), Row(1))
    assert not endings and not turn.first
    assert (turn.source, turn.rewards, turn.team_reward) == ([-1, 1], [0, 3], 5)


def test_only_the_interrupted_are_bootstrapped():
    seating = Seating(2)
    read(seating, Row(0), Row(1))
    (ending,), _ = read(seating, Row(0, done=True), Row(1, done=True, max_step_reached=True))
    assert ending.truncated and not ending.terminated and ending.alive == [False, True]


def test_a_dying_member_of_another_behaviour_does_not_hide_the_final_reward():
    seating = Seating(2)
    read(seating, Row(0), Row(1), kinds=[0, 1])
    last = Row(0, done=True, group_reward=102), Row(1, done=True, group_reward=2)
    assert read(seating, *last, kinds=[0, 1])[0][0].team_reward == 102


def test_newcomers_take_seats_of_their_own_behaviour():
    seating = Seating(3)
    read(seating, Row(0), Row(1), Row(2), kinds=[0, 0, 1])
    read(seating, Row(1, done=True), Row(2, done=True), kinds=[0, 1])
    assert read(seating, Row(3), kinds=[1])[1][0].source == [-1, -1, 0]


@pytest.mark.parametrize("group", [lambda n: 0, lambda n: n + 1], ids=["ungrouped", "new groups"])
def test_slots_do_not_pile_up_as_ids_change(group):
    seating = Seating(1)
    read(seating, Row(0, group(0)), Row(1, group(1)))
    for n in range(1, 20):
        (ending,), (start,) = read(seating, Row(n, group(n), done=True), Row(n + 1, group(n + 1)))
        assert ending.slot == start.slot == 1 and start.first
    assert seating.n_slots == 2


def test_ungrouped_agents_can_be_one_team():
    _, (turn,) = read(Seating(2, independent=False), Row(4, 0), Row(7, 0))
    assert turn.source == [0, 1]


def test_an_agent_that_changes_group_leaves_the_old_one():
    seating = Seating(2)
    read(seating, Row(0, 1), Row(1, 1), Row(2, 2))
    _, turns = read(seating, Row(0, 1), Row(1, 2), Row(2, 2))
    assert [(turn.alive, turn.source) for turn in turns] == [
        ([True, False], [0, -1]),
        ([True, True], [2, 1]),
    ]


def test_a_team_that_outgrows_its_seats_is_told_the_key():
    seating = Seating(1)
    read(seating, Row(0))
    with pytest.raises(EnvError, match=r"grown to 2 agents.*env_args\.team_size"):
        read(seating, Row(1))
