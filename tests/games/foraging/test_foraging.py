from collections import Counter

import numpy as np
import pytest

from marl.core.errors import SettingError
from marl.tasks.foraging import ForagingSettings
from marl.tasks.foraging.rules import EAST, LOAD, NORTH, SOUTH, WEST
from tests.envs.parity import assert_same_distribution, first_observations, side_by_side
from tests.envs.playing import batch, choose, team

MOVES = {NORTH: (-1, 0), SOUTH: (1, 0), WEST: (0, -1), EAST: (0, 1)}


def towards_food(world, player, rng):
    """Mostly, walk to the first food and load it."""
    way = np.argwhere(world.field)[0] - player.position
    if rng.random() < 0.3:
        return rng.integers(6)
    if np.abs(way).sum() == 1:
        return LOAD
    return rng.choice([action for action, move in MOVES.items() if way @ move > 0])


@pytest.mark.parametrize(
    "key",
    [
        "Foraging-8x8-2p-2f-coop-v3",
        "Foraging-2s-8x8-2p-2f-coop-v3",
        "Foraging-2s-10x10-4p-4f-v3",
        "Foraging-6x6-9p-3f-v3",
    ],
)
def test_steps_match_lbforaging(key):
    ours, reference = batch("foraging", key=key), team("gym", key=key)
    world, meadow = reference.env.unwrapped, ours.arrays
    reached, before = Counter(), []

    def adopt():
        meadow.players[0] = [(*player.position, player.level) for player in world.players]
        foods = [(*cell, world.field[tuple(cell)]) for cell in np.argwhere(world.field)]
        meadow.foods[0] = foods + [(0, 0, 0)] * (world.max_num_food - len(foods))
        meadow.worth[0] = world.field.sum()

    def policy(rng):
        before[:] = [player.position for player in world.players]
        return choose(*(towards_food(world, player, rng) for player in world.players))

    for actions, outcome in side_by_side(ours, reference, adopt, policy):
        moves = [MOVES.get(action, (0, 0)) for action in actions.discrete[:, 0]]
        reached["collision"] += len(np.unique(np.add(before, moves), axis=0)) < len(moves)
        reached["shared load"] += np.count_nonzero(outcome.rewards) > 1
        reached["cleared"] += outcome.terminated
        reached["out of time"] += outcome.truncated
    assert all(reached[event] for event in ("collision", "shared load", "cleared")), reached
    assert reached["out of time"] or "coop" not in key


@pytest.mark.parametrize(
    "key", ["Foraging-8x8-2p-2f-coop-v3", "Foraging-7x7-4p-3f-v3", "Foraging-5x5-3p-2f-v3"]
)
def test_starts_are_distributed_as_lbforagings(key):
    samples = first_observations(batch("foraging", 1500, key=key), team("gym", key=key))
    things = [obs[:, 0].reshape(len(obs), -1, 3) for obs in samples]
    assert_same_distribution(*things)
    # How each pair lies, and how their levels go together.
    assert_same_distribution(*(np.abs(x[:, :, None] - x[:, None]) for x in things))


def test_a_key_may_name_the_package_and_leave_out_the_version():
    keys = ["lbforaging:Foraging-2s-8x8-2p-2f-coop-v3", "Foraging-2s-8x8-2p-2f-coop"]
    assert {ForagingSettings(key).task() for key in keys} == {"Foraging-2s-8x8-2p-2f-coop-v3"}


@pytest.mark.parametrize(
    "key",
    [
        "Foraging-grid-8x8-2p-2f-v3",
        "Foraging-8x8-2p-2f-pen-v3",
        "Foraging-8x8-2p-2f-v2",
        "Foraging-8x9-2p-2f-v3",
        "Foraging-4x4-2p-2f-v3",
        "Foraging-8x8-99p-2f-v3",
        "",
    ],
)
def test_other_keys_are_refused(key):
    with pytest.raises(SettingError, match="not a task of env=foraging"):
        ForagingSettings(key)
