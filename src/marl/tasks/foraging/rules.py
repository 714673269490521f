"""The rules of foraging and what the players see, compiled.

Players walk on a square grid. A food is collected when the players beside it who load in the same
step have, together, at least its level. They share its level in proportion to their own, scaled so
that all the food of an episode is worth 1.
"""

from typing import NamedTuple

import numpy as np

from marl.core.compiled import compiled
from marl.tasks.toolkit.dice import below

WAIT, NORTH, SOUTH, WEST, EAST, LOAD = range(6)
ROW, COLUMN, LEVEL = range(3)

TIME_LIMIT = 50
HIGHEST_PLAYER_LEVEL = 2
MOST_LOADERS = 3  # no food needs more than this many of the weakest players
PLACING_ATTEMPTS = 1000  # a crowded grid gets fewer foods


class Meadow(NamedTuple):
    """The state of S grids. Players and foods are each a row, a column and a level."""

    players: np.ndarray  # [S, A, 3] int64
    foods: np.ndarray  # [S, F, 3] int64, in reading order; level 0 if collected or never placed
    worth: np.ndarray  # [S] int64: the sum of the foods' levels at the start
    steps: np.ndarray  # [S] int64


@compiled()
def anyone_within(things: np.ndarray, slot: int, row: int, column: int, steps: int) -> bool:
    """Whether a player or food of ``things`` is at most ``steps`` moves from a cell."""
    for i in range(things.shape[1]):
        away = abs(things[slot, i, ROW] - row) + abs(things[slot, i, COLUMN] - column)
        if things[slot, i, LEVEL] > 0 and away <= steps:
            return True
    return False


@compiled()
def scatter(meadow: Meadow, size: int, coop: bool, slots: np.ndarray, seeds: np.ndarray) -> None:
    """Place players anywhere, and foods off the edge and so far apart that none touches two."""
    players, foods, dice = meadow.players, meadow.foods, seeds.copy()
    n_players, n_foods = players.shape[1], foods.shape[1]
    for i, slot in enumerate(slots):
        for player in range(n_players):
            players[slot, player, LEVEL] = 0
        for food in range(n_foods):
            foods[slot, food, ROW] = foods[slot, food, COLUMN] = foods[slot, food, LEVEL] = 0

        placed = n_weak = 0
        while placed < n_players:
            row, column = below(dice, i, size), below(dice, i, size)
            if not anyone_within(players, slot, row, column, 0):
                players[slot, placed, ROW], players[slot, placed, COLUMN] = row, column
                players[slot, placed, LEVEL] = 1 + below(dice, i, HIGHEST_PLAYER_LEVEL)
                n_weak += players[slot, placed, LEVEL] == 1
                placed += 1
        loaders = min(n_players, MOST_LOADERS)
        heaviest = HIGHEST_PLAYER_LEVEL * loaders - min(n_weak, loaders)

        placed = meadow.worth[slot] = meadow.steps[slot] = 0
        for _ in range(PLACING_ATTEMPTS):
            row, column = 1 + below(dice, i, size - 2), 1 + below(dice, i, size - 2)
            if anyone_within(foods, slot, row, column, 2):
                continue
            if anyone_within(players, slot, row, column, 0):
                continue
            at = placed
            while at and (foods[slot, at - 1, ROW], foods[slot, at - 1, COLUMN]) > (row, column):
                for k in range(3):
                    foods[slot, at, k] = foods[slot, at - 1, k]
                at -= 1
            foods[slot, at, ROW], foods[slot, at, COLUMN] = row, column
            foods[slot, at, LEVEL] = heaviest if coop else 1 + below(dice, i, heaviest)
            meadow.worth[slot] += foods[slot, at, LEVEL]
            placed += 1
            if placed == n_foods:
                break


@compiled()
def forage(
    meadow: Meadow, size: int, actions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Play one step in every slot; returns rewards ``[S, A]``, terminated and truncated ``[S]``."""
    players, foods = meadow.players, meadow.foods
    n_slots, n_players = actions.shape
    rewards = np.zeros((n_slots, n_players), np.float32)
    cleared, late = np.empty(n_slots, np.bool_), np.empty(n_slots, np.bool_)
    wanted, effort = np.empty(n_players, np.int64), np.empty(n_players, np.int64)
    for slot in range(n_slots):
        for player in range(n_players):
            action = actions[slot, player]
            row, column = players[slot, player, ROW], players[slot, player, COLUMN]
            wanted[player] = row * size + column
            row += (action == SOUTH) - (action == NORTH)
            column += (action == EAST) - (action == WEST)
            inside = 0 <= row < size and 0 <= column < size
            if inside and not anyone_within(foods, slot, row, column, 0):
                wanted[player] = row * size + column
        for player in range(n_players):  # those who want the same cell all stay where they are
            claims = 0
            for other in range(n_players):
                claims += wanted[other] == wanted[player]
            if claims == 1:
                players[slot, player, ROW] = wanted[player] // size
                players[slot, player, COLUMN] = wanted[player] % size

        cleared[slot] = True
        for food in range(foods.shape[1]):
            level, total = foods[slot, food, LEVEL], 0
            if level == 0:
                continue
            for player in range(n_players):
                away = abs(players[slot, player, ROW] - foods[slot, food, ROW])
                away += abs(players[slot, player, COLUMN] - foods[slot, food, COLUMN])
                loads = away == 1 and actions[slot, player] == LOAD
                effort[player] = players[slot, player, LEVEL] if loads else 0
                total += effort[player]
            if total < level:
                cleared[slot] = False
                continue
            foods[slot, food, LEVEL] = 0
            for player in range(n_players):
                rewards[slot, player] += effort[player] * level / (total * meadow.worth[slot])
        meadow.steps[slot] += 1
        late[slot] = meadow.steps[slot] >= TIME_LIMIT and not cleared[slot]
    return rewards, cleared, late


@compiled()
def look(meadow: Meadow, sight: int, slots: np.ndarray) -> np.ndarray:
    """Observations ``[R, A, 3 (F + A)]``: the foods in sight, then the player and those it sees.

    Each is a row and a column from the corner of the player's window, and a level; each list is
    filled up with (-1, -1, 0). At the top and left edges lbforaging cuts the window for foods but
    slides it for players, who are then seen from further off.
    """
    players, foods = meadow.players, meadow.foods
    n_players, n_foods = players.shape[1], foods.shape[1]
    obs = np.empty((len(slots), n_players, 3 * (n_foods + n_players)), np.float32)
    for i, slot in enumerate(slots):
        for player in range(n_players):
            for at in range(0, obs.shape[2], 3):
                obs[i, player, at], obs[i, player, at + 1], obs[i, player, at + 2] = -1, -1, 0
            own_row, own_column = players[slot, player, ROW], players[slot, player, COLUMN]
            top, left = max(own_row - sight, 0), max(own_column - sight, 0)
            at = 0
            for food in range(n_foods):
                row, column = foods[slot, food, ROW], foods[slot, food, COLUMN]
                near = abs(row - own_row) <= sight and abs(column - own_column) <= sight
                if near and foods[slot, food, LEVEL] > 0:
                    obs[i, player, at], obs[i, player, at + 1] = row - top, column - left
                    obs[i, player, at + 2] = foods[slot, food, LEVEL]
                    at += 3
            at = 3 * n_foods
            for turn in range(n_players):
                other = player if turn == 0 else turn - (turn <= player)
                row, column = players[slot, other, ROW] - top, players[slot, other, COLUMN] - left
                if 0 <= row <= 2 * sight and 0 <= column <= 2 * sight:
                    obs[i, player, at], obs[i, player, at + 1] = row, column
                    obs[i, player, at + 2] = players[slot, other, LEVEL]
                    at += 3
    return obs
