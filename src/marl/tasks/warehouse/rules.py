"""The rules of the warehouse and what the robots see, compiled.

A robot earns 1 for carrying a requested shelf to a goal; another shelf is then requested. It can
drive under shelves unless it carries one, and can't put one down in an aisle.

``aisles`` is ``[rows, columns]`` bool. Cells are numbered in reading order.
"""

from typing import NamedTuple

import numpy as np

from marl.core.compiled import compiled
from marl.tasks.toolkit.dice import below

WAIT, FORWARD, TURN_LEFT, TURN_RIGHT, TOGGLE_LOAD = range(5)
UP, DOWN, LEFT, RIGHT = range(4)
AFTER_LEFT_TURN = (LEFT, RIGHT, DOWN, UP)
AFTER_RIGHT_TURN = (RIGHT, LEFT, UP, DOWN)
EMPTY, SHELF, REQUESTED = range(3)
NOBODY = -1

TIME_LIMIT = 500
OWN_FEATURES, CELL_FEATURES = 8, 7
OBS_SIZE = OWN_FEATURES + 9 * CELL_FEATURES


class Floor(NamedTuple):
    """The state of S warehouses. A carried shelf is in its robot's cell."""

    cell: np.ndarray  # [S, A] int64
    facing: np.ndarray  # [S, A] int64
    loaded: np.ndarray  # [S, A] bool
    robot: np.ndarray  # [S, cells] int8: who is in each cell, or NOBODY
    shelf: np.ndarray  # [S, cells] int8: EMPTY, SHELF or REQUESTED
    steps: np.ndarray  # [S] int64
    dice: np.ndarray  # [S] int64


@compiled()
def goals(aisles: np.ndarray) -> tuple[int, int]:
    """The two cells in the middle of the last row."""
    right = aisles.size - aisles.shape[1] // 2
    return right - 1, right


@compiled()
def request_a_shelf(shelf: np.ndarray, dice: np.ndarray, slot: int) -> None:
    """Choose evenly among the shelves that are not requested yet."""
    unrequested = 0
    for cell in range(shelf.shape[1]):
        unrequested += shelf[slot, cell] == SHELF
    to_pass = below(dice, slot, unrequested)
    for cell in range(shelf.shape[1]):
        to_pass -= shelf[slot, cell] == SHELF
        if to_pass < 0:
            shelf[slot, cell] = REQUESTED
            return


@compiled()
def stock(
    floor: Floor, aisles: np.ndarray, n_requests: int, slots: np.ndarray, seeds: np.ndarray
) -> None:
    """Fill the racks, and put the robots anywhere, facing any way."""
    for i, slot in enumerate(slots):
        floor.dice[slot], floor.steps[slot] = seeds[i], 0
        for cell in range(aisles.size):
            floor.shelf[slot, cell] = EMPTY if aisles.flat[cell] else SHELF
            floor.robot[slot, cell] = NOBODY
        placed = 0
        while placed < floor.cell.shape[1]:
            cell = below(floor.dice, slot, aisles.size)
            if floor.robot[slot, cell] == NOBODY:
                floor.robot[slot, cell], floor.cell[slot, placed] = placed, cell
                floor.facing[slot, placed] = below(floor.dice, slot, 4)
                floor.loaded[slot, placed] = False
                placed += 1
        for _ in range(n_requests):
            request_a_shelf(floor.shelf, floor.dice, slot)


@compiled()
def cell_ahead(cell: int, facing: int, rows: int, columns: int) -> int:
    """The next cell that way, or the same one at a wall."""
    row = cell // columns + (facing == DOWN) - (facing == UP)
    column = cell % columns + (facing == RIGHT) - (facing == LEFT)
    return row * columns + column if 0 <= row < rows and 0 <= column < columns else cell


@compiled()
def give_way(wanted: np.ndarray, ahead: np.ndarray, moves: np.ndarray, scratch: np.ndarray) -> None:
    """Fill in ``moves`` ``[A]``: whether each robot gets the cell that it wants.

    ``ahead`` is the robot now in that cell, or NOBODY; one that stays is ahead of itself. A ring of
    robots turns as one, but two can't swap. Of those that want the same cell, the one with the
    longest queue behind it goes, and among equals the one whose cell was named first, when the
    robots in turn each name their own cell and then the one they want.
    """
    n_robots = len(wanted)
    queue, named = scratch[0], scratch[1]
    for robot in range(n_robots):
        queue[robot], named[robot] = 0, 2 * robot
    for robot in range(n_robots):
        moves[robot], other = False, ahead[robot]
        if other != NOBODY:
            named[other] = min(named[other], 2 * robot + 1)
        for length in range(1, n_robots + 1):
            if other in (NOBODY, robot):
                moves[robot] = other == robot and length > 2
                break
            queue[other] = max(queue[other], length)
            other = ahead[other]

    for robot in range(n_robots):  # it moves if it, and all who are ahead, have the right of way
        other = robot
        for _ in range(n_robots):
            outranked = False
            for rival in range(n_robots):
                stronger = (queue[rival], named[other]) > (queue[other], named[rival])
                outranked |= wanted[rival] == wanted[other] and stronger
            other = ahead[other]
            if outranked or other == NOBODY:
                moves[robot] |= not outranked
                break


@compiled()
def work(floor: Floor, aisles: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Play one step in every slot; returns rewards ``[S, A]``."""
    cell, facing, loaded, robot_in, shelf = floor[:5]
    (n_slots, n_robots), (rows, columns) = actions.shape, aisles.shape
    rewards = np.zeros((n_slots, n_robots), np.float32)
    wanted, ahead = np.empty(n_robots, np.int64), np.empty(n_robots, np.int64)
    cargo, scratch = np.empty(n_robots, np.int64), np.empty((2, n_robots), np.int64)
    moves = np.empty(n_robots, np.bool_)
    for slot in range(n_slots):
        for robot in range(n_robots):
            wanted[robot] = cell[slot, robot]
            if actions[slot, robot] == FORWARD:
                target = cell_ahead(cell[slot, robot], facing[slot, robot], rows, columns)
                other = robot_in[slot, target]
                standing = shelf[slot, target] and (other == NOBODY or not loaded[slot, other])
                if not (loaded[slot, robot] and standing):
                    wanted[robot] = target
            ahead[robot] = robot_in[slot, wanted[robot]]
        give_way(wanted, ahead, moves, scratch)

        for robot in range(n_robots):  # all leave their cells before any arrives
            action, here = actions[slot, robot], cell[slot, robot]
            if moves[robot]:
                robot_in[slot, here] = NOBODY
                if loaded[slot, robot]:
                    cargo[robot], shelf[slot, here] = shelf[slot, here], EMPTY
            elif action == TURN_LEFT:
                facing[slot, robot] = AFTER_LEFT_TURN[facing[slot, robot]]
            elif action == TURN_RIGHT:
                facing[slot, robot] = AFTER_RIGHT_TURN[facing[slot, robot]]
            elif action == TOGGLE_LOAD and shelf[slot, here] and not aisles.flat[here]:
                loaded[slot, robot] = not loaded[slot, robot]
        for robot in range(n_robots):
            if moves[robot]:
                cell[slot, robot], robot_in[slot, wanted[robot]] = wanted[robot], robot
                if loaded[slot, robot]:
                    shelf[slot, wanted[robot]] = cargo[robot]

        for goal in goals(aisles):
            if shelf[slot, goal] == REQUESTED:
                request_a_shelf(shelf, floor.dice, slot)
                shelf[slot, goal] = SHELF
                rewards[slot, robot_in[slot, goal]] += 1
        floor.steps[slot] += 1
    return rewards


@compiled()
def look(floor: Floor, aisles: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Observations ``[R, A, OBS_SIZE]``.

    First the robot's column, row, whether it is loaded, its facing (one-hot), and whether it is in
    an aisle. Then, for each of the 3 by 3 cells around it: whether a robot is there, its facing (up
    if there is none), whether a shelf is there, and whether that is requested.
    """
    cell, facing, loaded, robot_in, shelf = floor[:5]
    rows, columns = aisles.shape
    obs = np.zeros((len(slots), cell.shape[1], OBS_SIZE), np.float32)
    for i, slot in enumerate(slots):
        for robot in range(cell.shape[1]):
            own_row, own_column = divmod(cell[slot, robot], columns)
            obs[i, robot, 0], obs[i, robot, 1] = own_column, own_row
            obs[i, robot, 2] = loaded[slot, robot]
            obs[i, robot, 3 + facing[slot, robot]] = 1
            obs[i, robot, 7] = aisles[own_row, own_column]
            at = OWN_FEATURES
            for row in range(own_row - 1, own_row + 2):
                for column in range(own_column - 1, own_column + 2):
                    other, held = NOBODY, EMPTY
                    if 0 <= row < rows and 0 <= column < columns:
                        other = robot_in[slot, row * columns + column]
                        held = shelf[slot, row * columns + column]
                    obs[i, robot, at] = other != NOBODY
                    obs[i, robot, at + 1 + (UP if other == NOBODY else facing[slot, other])] = 1
                    obs[i, robot, at + 5] = held != EMPTY
                    obs[i, robot, at + 6] = held == REQUESTED
                    at += CELL_FEATURES
    return obs
