"""Who answers which rows."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from marl.controllers.base import Controller, Decision
from marl.core.collection import Collected
from marl.core.rewards import RewardSettings
from marl.core.seeding import EpisodeSeeds
from marl.envs.batched import Batched
from marl.envs.contract import Actions
from marl.envs.split import SplitMatch, teams_of
from marl.runners.arena import Arena, Player
from tests.league.games import Duel


class Off(Controller):
    """Names the sign, plus ``by``."""

    def __init__(self, by):
        super().__init__(replace(Duel.spec, n_agents=1))
        self.by = by

    def initial_state(self, n_rows):
        return {}

    def act(self, view, memory, situation):
        named = (view["obs"].argmax(-1, keepdims=True) + self.by) % 4
        return Decision(Actions(named, np.zeros((len(named), 1, 0), np.float32)), {}), memory

    def unroll(self, batch):
        raise NotImplementedError


def test_an_episode_keeps_its_lineup_and_its_result_names_it():
    players = [Player(Off(by), rewards=RewardSettings()) for by in range(4)]
    arena = Arena(SplitMatch(Batched(Duel, 6), Duel.teams), lambda team, role: players[role])
    rng, rounds, results = np.random.default_rng(0), defaultdict(Collected), []
    arena.start(EpisodeSeeds(0))
    for _ in range(60):
        arena.lineup = tuple(rng.integers(4, size=2).tolist())
        results += arena.step(rng, rounds)

    episodes = rounds["Player"].episodes
    assert len(episodes) == len(results) > 200
    for episode, result in zip(episodes, results, strict=True):
        own, other = result.lineup[result.team], result.lineup[1 - result.team]
        signs, named = episode.rows["obs"][:-1].argmax(-1), episode.rows["actions"][:-1, :, 0]
        assert ((named - signs) % 4 == own).all()
        assert result.score == 0.5 + ((own == 0) - (other == 0)) / 2
        assert episode.slot % 2 == result.team


def test_agents_names_give_their_teams():
    agents = ["lead_0", "hunter_0", "hunter_1", "prey-0", 7]
    assert [name.replace("?team=", " ") for name in teams_of(agents, {})] == [
        *("lead 0", "hunter 1", "hunter 1", "prey 2", "agent 3")
    ]
    sides = {"lead": 0, "hunter": 0, "hunter_1": 1}
    assert teams_of(agents[:3], sides) == ["lead?team=0", "hunter?team=0", "hunter?team=1"]
