from collections import Counter
from types import SimpleNamespace

import networkx
import numpy as np
import pytest

from marl.core.errors import SettingError
from marl.tasks.toolkit.dice import below
from marl.tasks.warehouse import WarehouseSettings
from marl.tasks.warehouse.rules import (
    DOWN,
    EMPTY,
    FORWARD,
    LEFT,
    NOBODY,
    REQUESTED,
    RIGHT,
    SHELF,
    TOGGLE_LOAD,
    TURN_LEFT,
    UP,
)
from tests.envs.parity import assert_same_distribution, first_observations, side_by_side
from tests.envs.playing import batch, choose, team


def floor_of(world):
    """rware's state, in our terms."""
    columns = world.grid_size[1]
    shelf = np.full(world.grid_size, EMPTY)
    for one in world.shelfs:
        shelf[one.y, one.x] = REQUESTED if one in world.request_queue else SHELF
    return {
        "cell": [robot.y * columns + robot.x for robot in world.agents],
        "facing": [robot.dir.value for robot in world.agents],
        "loaded": [robot.carrying_shelf is not None for robot in world.agents],
        "robot": world.grid[0].ravel() - 1,
        "shelf": shelf.ravel(),
    }


def courier(world, robot, rng):
    """Mostly, fetch a requested shelf, take it down an aisle to a goal, and put it away."""
    if rng.random() < 0.15 or not world.request_queue:
        return rng.integers(5)
    x, y, load = robot.x, robot.y, robot.carrying_shelf
    if load is None:
        shelf = world.request_queue[robot.id % len(world.request_queue)]
        to_x, to_y = shelf.x, shelf.y
    elif load in world.request_queue:
        to_x, to_y = world.goals[robot.id % 2]
    else:
        free = np.argwhere((world.grid[1] == 0) & (world.highways == 0))
        to_y, to_x = free[0] if len(free) and world.highways[y, x] else (y, x)
    if (x, y) == (to_x, to_y):
        return TOGGLE_LOAD
    if load is not None and y != to_y:  # by way of the aisle beside it
        to_x = 3 * round((to_x if world.highways[y].all() else x) / 3)
    way = (UP if to_y < y else DOWN) if x == to_x else (LEFT if to_x < x else RIGHT)
    return FORWARD if robot.dir.value == way else TURN_LEFT


def jostler(world, robot, rng):
    return rng.choice(5, p=[0.02, 0.7, 0.1, 0.1, 0.08])


def in_the_graphs_order(graph, nodes):
    part = networkx.DiGraph()
    part.add_nodes_from(node for node in graph if node in nodes)
    part.add_edges_from(edge for edge in graph.edges if edge[0] in nodes)
    return part


@pytest.mark.parametrize(
    ("key", "driver"),
    [
        ("rware-tiny-2ag-v2", courier),
        ("rware-small-3ag-easy-v2", courier),
        ("rware-medium-6ag-hard-v2", courier),
        ("rware-tiny-19ag-v2", jostler),
    ],
)
def test_steps_match_rware(key, driver, monkeypatch):
    ours, reference = batch("warehouse", key=key), team("gym", key=key)
    world, floor = reference.env.unwrapped, ours.arrays
    reached, before, dice = Counter(), {}, floor.dice.copy()
    if world.n_agents > 3:
        # With more robots, rware leaves some ties to the order of a Python set.
        monkeypatch.setattr(networkx.DiGraph, "subgraph", in_the_graphs_order)

    def next_request(shelves):
        """rware's candidates, drawn from with our dice."""
        return sorted(shelves, key=lambda shelf: (shelf.y, shelf.x))[below(dice, 0, len(shelves))]

    def adopt():
        for name, value in floor_of(world).items():
            getattr(floor, name)[0] = value
        world.np_random = SimpleNamespace(choice=next_request)

    def policy(rng):
        dice[:] = floor.dice
        before.update(cell=floor.cell[0].copy(), loaded=floor.loaded[0].copy())
        return choose(*(driver(world, robot, rng) for robot in world.agents))

    for actions, outcome in side_by_side(ours, reference, adopt, policy):
        for name, value in floor_of(world).items():
            assert np.array_equal(getattr(floor, name)[0], value), name
        stuck = (actions.discrete[:, 0] == FORWARD) & (floor.cell[0] == before["cell"])
        reached["blocked"] += stuck.any()
        reached["put down"] += (before["loaded"] & ~floor.loaded[0]).any()
        reached["delivery"] += sum(outcome.rewards)
        reached["out of time"] += outcome.truncated
    assert all(reached[event] for event in ("blocked", "put down", "out of time")), reached
    assert reached["delivery"] or driver is jostler


@pytest.mark.parametrize(
    ("cells", "facings", "expected"),
    [
        ([0, 1, 11, 10], [RIGHT, DOWN, LEFT, UP], [1, 11, 10, 0]),  # a ring turns
        ([0, 1, 2, 50], [RIGHT, LEFT, LEFT, LEFT], [0, 1, 2, 50]),  # no swap; a wall
        ([0, 1, 2, 3], [RIGHT, RIGHT, RIGHT, RIGHT], [1, 2, 3, 4]),  # a queue moves as one
        ([0, 2, 3, 50], [RIGHT, LEFT, LEFT, DOWN], [0, 1, 2, 60]),  # the longer queue goes
        ([2, 0, 11, 50], [LEFT, RIGHT, UP, DOWN], [1, 0, 11, 60]),  # among equals, the first
    ],
)
def test_right_of_way(cells, facings, expected):
    env = batch("warehouse", key="rware-tiny-4ag")
    floor = env.arrays
    floor.cell[0], floor.facing[0], floor.robot[0] = cells, facings, NOBODY
    floor.robot[0, cells] = range(4)
    actions = choose(*[FORWARD] * 4)
    env.advance(actions._replace(discrete=actions.discrete[None]))
    assert floor.cell[0].tolist() == expected


def test_starts_are_distributed_as_rwares():
    key = "rware-tiny-4ag-easy-v2"
    ours, reference = batch("warehouse", 1000, key=key), team("gym", key=key)
    assert_same_distribution(*first_observations(ours, reference))
    floors = []
    for seed in range(ours.n_slots):
        reference.reset(seed)
        floors.append(floor_of(reference.env.unwrapped))
    for name in ("cell", "facing", "shelf"):
        assert_same_distribution(getattr(ours.arrays, name), np.array([f[name] for f in floors]))


@pytest.mark.parametrize("size", ["tiny", "small", "medium", "large"])
def test_floor_plans_are_rwares(size):
    key = f"rware:rware-{size}-2ag-v2"
    highways = team("gym", key=key).env.unwrapped.highways
    assert np.array_equal(batch("warehouse", key=key).variant.aisles, highways)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("rware-img-tiny-2ag-v2", "not a task of env=warehouse"),
        ("rware-tiny-2ag-v1", "not a task of env=warehouse"),
        ("rware-tiny-20ag-v2", "not a task of env=warehouse"),
        ("rware-tiny-16ag-easy-v2", "32 shelves"),
    ],
)
def test_other_keys_are_refused(key, message):
    with pytest.raises(SettingError, match=message):
        WarehouseSettings(key)
