import numpy as np
import pytest

from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import Actions
from marl.envs.random_play import random_actions
from marl.tasks.hunt import CATCH, FREE, PREDATOR, PREY, SIGHT, STAY
from tests.envs.playing import batch


def arranged():
    """Predators 0 and 1 flank the first prey in the top row. Predator 2 is beside the second."""
    env = batch("hunt", 1, n_agents=3, size=6)
    env.reset(EpisodeSeeds(0))
    cells, places = env.arrays.cells[0], env.arrays.places[0]
    cells[SIGHT:-SIGHT, SIGHT:-SIGHT] = FREE
    places[:] = SIGHT + np.array([(0, 0), (0, 2), (5, 0), (0, 1), (5, 1), (3, 5)])
    cells[tuple(places.T)] = [PREDATOR] * 3 + [PREY] * 3
    return env


def test_a_predator_sees_its_surroundings_and_may_catch_only_beside_a_prey():
    view = arranged().observe(np.array([0]))
    seen = np.argwhere(view["obs"][0, 0].reshape(5, 5, 2)).tolist()
    assert seen == [[2, 2, 0], [2, 3, 1], [2, 4, 0]]
    assert view["avail_actions"][0, 0].tolist() == [False, True, False, False, True, True]


@pytest.mark.parametrize(
    ("actions", "reward", "ends"),
    [
        ([STAY, STAY, STAY], 0, False),
        ([CATCH, STAY, CATCH], -4, False),
        ([CATCH, CATCH, STAY], 10, True),
        ([CATCH, CATCH, CATCH], 8, True),
    ],
)
def test_it_takes_two_at_one_prey(actions, reward, ends):
    rows = arranged().step(Actions(np.array(actions)[None, :, None], np.zeros((1, 3, 0))))
    assert (rows.team_reward[0], rows.terminated[0]) == (reward, ends)
    assert rows.view["alive"][0].tolist() == [not ends, not ends, True]


def test_animals_never_share_a_cell_and_random_play_loses():
    env, rng, total = batch("hunt", 8), np.random.default_rng(0), 0
    rows = env.reset(EpisodeSeeds(0))
    for _ in range(200):
        available = rows.view["avail_actions"][rows.n_ended :]
        rows = env.step(random_actions(env.spec.actions, available, rng))
        total += rows.team_reward.sum()
        occupied = np.isin(env.arrays.cells, (PREDATOR, PREY)).sum((1, 2))
        assert (occupied == env.arrays.present.sum(1)).all()
    assert rows.truncated.any() and total / 8 < -40
