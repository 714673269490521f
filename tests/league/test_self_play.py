"""Ratings, the pool, turns, and what self-play learns."""

import json
from pathlib import Path

import numpy as np
import pytest

import marl
from marl.cli import main
from marl.config.run import SelfPlaySettings
from marl.core.clock import Clock
from marl.core.errors import ConfigError
from marl.core.teams import Team
from marl.runners.arena import Result
from marl.runners.self_play import LATEST, LEARNING, Pool, SelfPlay, elo_change
from tests.league.games import Duel, UnlikeDuel, answers, arrays, train

OFTEN = {"self_play": True, "save_steps": 100, "swap_steps": 30, "team_change": 300}
IPPO = {"lr": 0.01, "rollout_steps": 64, "use_rnn": False}
IQL = {"lr": 0.01, "use_rnn": False, "epsilon_anneal_time": 500, "updates_per_episode": 0.25}


class Numbered:
    """Its snapshots are the numbers 1, 2, 3..."""

    n = 0

    def take(self):
        self.n += 1
        return {"n": self.n}


def pool(**settings):
    clock = Clock()
    return Pool(SelfPlaySettings(**settings), Numbered(), clock), clock


@pytest.mark.parametrize(
    ("rating", "opponent", "score", "change"),
    [
        (1200, 1200, 1, 0.5),
        (1600, 1200, 1, 1 / 11),
        (1600, 1200, 0, -10 / 11),
        (1200, 1600, 0.5, 9 / 22),
    ],
)
def test_elo_against_worked_numbers(rating, opponent, score, change):
    assert elo_change(rating, opponent, score) == pytest.approx(change)


def test_the_pool_keeps_the_latest_and_those_still_playing():
    own, clock = pool(save_steps=10, pool_size=3, play_against_latest_model_ratio=1)
    rng = np.random.default_rng(0)
    for clock.agent_steps in range(0, 55, 5):
        own.advance(0, {1}, rng)
    assert {n: snapshot.state["n"] for n, snapshot in own.kept.items()} == {1: 2, 3: 4, 4: 5, 5: 6}
    own.advance(0, set(), rng)
    assert list(own.kept) == [3, 4, 5]


def test_opponents_are_drawn_at_the_interval_and_in_the_ratio():
    own, clock = pool(save_steps=1, swap_steps=20, pool_size=2, play_against_latest_model_ratio=0.2)
    rng, drawn = np.random.default_rng(0), []
    for clock.agent_steps in range(3):
        own.advance(0, set(), rng)
    own.advance(10, set(), rng)
    for _ in range(2000):
        own.advance(10, set(), rng)
        drawn.append(own.opponent)
    assert drawn[::2] == drawn[1::2]
    shares = [drawn.count(role) / len(drawn) for role in (LATEST, 1, 2)]
    assert shares == pytest.approx([0.2, 0.4, 0.4], abs=0.04)


def test_sides_take_turns_and_a_result_moves_both_ratings():
    teams = [Team(name, Duel.spec) for name in ("A?team=0", "B?team=1")]
    pools = {
        name: pool(team_change=n, play_against_latest_model_ratio=0)[0]
        for name, n in (("A", 10), ("B", 30))
    }
    for own in pools.values():
        own.advance(0, set(), np.random.default_rng(0))
    play, turns = SelfPlay(teams, pools), []
    for _ in range(6):
        turns.append(play.lineup({"A", "B"}, set()))
        play.count({"AB"[play.side]: 10}, [])
    assert turns == [(LEARNING, 0), *[(0, LEARNING)] * 3, (LEARNING, 0), (0, LEARNING)]
    assert play.lineup({"A"}, {"B"}) == (LEARNING, LATEST)

    play.count({}, [Result(0, (LEARNING, 0), 1.0), Result(1, (LATEST, LEARNING), 0.5)])
    drawn = 0.5 - 1 / (1 + 10 ** (0.5 / 400))
    assert pools["B"].kept[0].elo == 1199.5
    assert (pools["A"].elo, pools["B"].elo) == pytest.approx((1200.5 - drawn, 1200 + drawn))


@pytest.mark.parametrize(("config", "settings"), [("ippo", IPPO), ("iql", IQL)])
def test_alike_teams_learn_the_best_play_and_the_rating_rises(config, settings):
    run = train(config=config, t_max=2000, log_interval=500, **OFTEN, **settings)
    assert answers(run.policy) == answers(marl.load_policy(run)) == 4
    assert run.metrics["elo"] > 1215
    assert run.metrics["test_lost_mean"] == 0 < run.metrics["test_won_mean"]


def test_unlike_teams_learn_in_turns_and_meet_in_a_tournament(capsys):
    run = train(UnlikeDuel, t_max=4000, save_model_interval=64, **OFTEN, **IPPO)
    assert answers(marl.load_policy(run.models / "Left")) == 4
    assert answers(marl.load_policy(run.models / "Right_Hand"), offset=1) == 4
    steps = [run.metrics[f"{name}/agent_steps"] for name in run.learners]
    assert sum(steps) == run.t_env
    assert min(steps) > 1500

    early = min(run.models.iterdir(), key=lambda path: int(path.name))
    words = ["play", "--tournament", "random", str(run.models), str(early), "--games", "40"]
    capsys.readouterr()
    assert main(words) == 0
    records = [json.loads(line) for line in Path("games.jsonl").read_text().splitlines()]
    assert [one["won"] + one["drawn"] + one["lost"] for one in records] == [40] * 6
    last = str(run.t_env)
    for one in records:
        if one["home"].endswith(last):
            assert one["lost"] == 0 < one["won"]
        if one["away"].endswith(last):
            assert one["won"] == 0 < one["lost"]
    (row,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("2 ")]
    assert row.endswith("100%")


@pytest.mark.parametrize(
    "settings",
    [
        {"env": Duel, "rollout_steps": 32},
        {"env": UnlikeDuel, "config": "iql", "batch_size": 4, "updates_per_episode": 0.1},
        {"env": "soccer", "config": "mappo", "rollout_steps": 64, "test_nepisode": 1},
    ],
    ids=["on-policy", "off-policy", "soccer"],
)
def test_a_resume_is_exact(settings):
    settings = settings | OFTEN | {"pool_size": 2, "test_at_start": False, "t_max": 900}

    def stop(run):
        if run.t_env >= 450:
            raise KeyboardInterrupt

    whole = train(**settings, local_results_path="whole")
    with pytest.raises(KeyboardInterrupt):
        train(**settings, callbacks=[stop])
    (models,) = Path("results/models").iterdir()
    resumed = marl.train(checkpoint_path=models)
    assert arrays(resumed.models) == arrays(whole.models)
    assert resumed.metrics == whole.metrics


def test_tests_are_against_random_play_or_a_chosen_checkpoint():
    run = train(t_max=1500, **OFTEN, **IPPO)
    assert marl.evaluate(run, test_nepisode=50)["test_won_mean"] > 0.7
    against_itself = marl.evaluate(run, test_opponent=run)
    assert against_itself["test_won_mean"] == against_itself["test_lost_mean"] == 0
    alone = marl.evaluate(run, self_play=False, test_nepisode=50)
    assert alone["test_return_mean"] > 0.7
    assert "test_won_mean" not in alone


def test_it_needs_two_sides():
    class Allies(Duel):
        teams = ("A?team=0", "B?team=0")

    with pytest.raises(ConfigError, match="needs two sides"):
        train(Allies, self_play=True)
    with pytest.raises(ConfigError, match="has one team"):
        train("spread", self_play=True)
