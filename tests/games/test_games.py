from itertools import product

import numpy as np
import pytest

from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import Actions
from tests.envs.playing import batch


def joint(pairs):
    return Actions(np.array(pairs)[..., None], np.zeros((len(pairs), 2, 0)))


@pytest.mark.parametrize(
    ("game", "payoffs"),
    [
        ("nonmonotonic", [8, -12, -12, -12, 0, 0, -12, 0, 0]),
        ("climbing", [11, -30, 0, -30, 7, 6, 0, 0, 5]),
        ("penalty", [10, 0, -100, 0, 2, 0, -100, 0, 10]),
    ],
)
def test_a_matrix_game_pays_its_table_and_ends(game, payoffs):
    env = batch("matrix", 9, game=game)
    env.reset(EpisodeSeeds(0))
    rows = env.step(joint(list(product(range(3), repeat=2))))
    assert rows.terminated[:9].all()
    assert rows.team_reward[:9].tolist() == payoffs
    assert not rows.rewards.any()


@pytest.mark.parametrize(("branch", "payoffs"), [(0, [7, 7, 7, 7]), (1, [0, 1, 1, 8])])
def test_the_first_player_picks_the_branch(branch, payoffs):
    env = batch("two_step", 4)
    assert env.reset(EpisodeSeeds(0)).view["state"].tolist() == [[1, 0, 0]] * 4
    rows = env.step(joint([(branch, 0), (branch, 1)] * 2))
    assert not rows.n_ended and not rows.team_reward.any()
    assert (rows.view["state"] == np.eye(3)[1 + branch]).all()
    assert (rows.view["obs"] == np.eye(3)[1 + branch]).all()
    rows = env.step(joint(list(product(range(2), repeat=2))))
    assert rows.terminated[:4].all()
    assert rows.team_reward[:4].tolist() == payoffs
