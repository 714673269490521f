"""The rules of the fight, the same for both sides, and what the agents see of it.

In a step every unit follows one order, judged on where everyone stood when the step began. An
order to strike (or heal) lands if the target is within the unit's range, and also walks the unit
towards it until they are half that range apart. Blows land together, so two units can kill each
other. Units don't collide.

Kernels that call each other share this file, because numba's cache notices edits file by file.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from marl.core.compiled import compiled
from marl.tasks.skirmish.maps import Roster
from marl.tasks.toolkit.dice import centred

NO_OP, STOP, NORTH, SOUTH, EAST, WEST, FIRST_TARGET = range(7)
NOBODY = -1
OWN_FEATURES, SEEN_FEATURES = 3, 6  # beside a unit's kind; see ``look``

ARENA = 28.0  # the side of a square; x grows eastwards and y northwards
SIGHT = 9.0
REACH = 6.0  # how near a unit must be for an agent to name it as a target
FRONT = 6.0  # from the middle of the fight to each side's front rank, give or take 1
SHIFT = 2.0  # the most that the middle of the fight lies off the arena's, on each axis
JITTER = 0.2  # the most that a unit starts off its post, on each axis
SPREAD = 0.2  # a blow's power varies by this share, up or down

# For kernels that make no array. Counting references to each array of a roster and a field, at
# every call, would take five times as long as the fight.
uncounted = compiled(_nrt=False)


class Field(NamedTuple):
    """The state of S fights."""

    position: np.ndarray  # [S, U, 2] float64
    health: np.ndarray  # [S, U] float64; 0 for the dead
    target: np.ndarray  # [S, U] int64: the unit that it last went for, or NOBODY
    steps: np.ndarray  # [S] int64
    dice: np.ndarray  # [S] int64


@uncounted
def distance(position: np.ndarray, slot: int, unit: int, other: int) -> float:
    east = position[slot, other, 0] - position[slot, unit, 0]
    north = position[slot, other, 1] - position[slot, unit, 1]
    return sqrt(east * east + north * north)


@uncounted
def heading(action: int) -> tuple[int, int]:
    """The unit vector of a move."""
    return (action == EAST) - (action == WEST), (action == NORTH) - (action == SOUTH)


@uncounted
def named_unit(roster: Roster, agent: int, action: int) -> int:
    """Whom a targeted action names: an ally for a healer, an enemy for the others."""
    unit = action - FIRST_TARGET
    if roster.heals[agent]:
        return unit if unit < roster.n_agents and not roster.heals[unit] else NOBODY
    return unit + roster.n_agents if unit < len(roster.health) - roster.n_agents else NOBODY


@uncounted
def allowed(roster: Roster, field: Field, slot: int, agent: int, action: int) -> bool:
    if field.health[slot, agent] <= 0:
        return action == NO_OP
    if action <= STOP:
        return action == STOP
    if action < FIRST_TARGET:
        east, north = heading(action)
        x = field.position[slot, agent, 0] + east * roster.speed[agent]
        y = field.position[slot, agent, 1] + north * roster.speed[agent]
        return 0 <= x <= ARENA and 0 <= y <= ARENA
    unit = named_unit(roster, agent, action)
    if unit == NOBODY or field.health[slot, unit] <= 0:
        return False
    return distance(field.position, slot, agent, unit) <= REACH


@uncounted
def deploy(roster: Roster, field: Field, slots: np.ndarray, seeds: np.ndarray) -> None:
    """Line the sides up face to face, the team in the west."""
    dice = field.dice
    for row, slot in enumerate(slots):
        dice[slot], field.steps[slot] = seeds[row], 0
        middle_x = ARENA / 2 + SHIFT * centred(dice, slot)
        middle_y = ARENA / 2 + SHIFT * centred(dice, slot)
        front = FRONT + centred(dice, slot)
        for unit in range(len(roster.health)):
            back = (front + roster.post[unit, 0]) * (-1 if unit < roster.n_agents else 1)
            aside = roster.post[unit, 1]
            field.position[slot, unit, 0] = middle_x + back + JITTER * centred(dice, slot)
            field.position[slot, unit, 1] = middle_y + aside + JITTER * centred(dice, slot)
            field.health[slot, unit] = roster.health[unit]
            field.target[slot, unit] = NOBODY


@uncounted
def scripted_target(roster: Roster, field: Field, slot: int, unit: int) -> int:
    """The enemy's script, in which every unit fights for itself.

    A fighter goes for the agent that faces it at the start, and whenever its target falls, for the
    nearest. A healer goes to the fighter of its side that has lost the most health.
    """
    health, post, best, lowest = field.health, roster.post, NOBODY, np.inf
    if roster.heals[unit]:
        for ally in range(roster.n_agents, len(roster.health)):
            change = health[slot, ally] - roster.health[ally]
            if health[slot, ally] > 0 and not roster.heals[ally] and change < lowest:
                best, lowest = ally, change
        return best
    held = field.target[slot, unit]
    if held != NOBODY and health[slot, held] > 0:
        return held
    for agent in range(roster.n_agents):
        if held == NOBODY:
            away = abs(post[agent, 0] - post[unit, 0]) + abs(post[agent, 1] - post[unit, 1])
        else:
            away = distance(field.position, slot, unit, agent)
        if health[slot, agent] > 0 and away < lowest:
            best, lowest = agent, away
    return best


@compiled()
def fight(roster: Roster, field: Field, actions: np.ndarray) -> None:
    """Play one step in every slot. An action that is not allowed counts as stop."""
    n_units = len(roster.health)
    position, health = field.position, field.health
    moves, changes = np.empty((n_units, 2)), np.empty(n_units)
    for slot in range(len(actions)):
        for unit in range(n_units):
            moves[unit, 0] = moves[unit, 1] = changes[unit] = 0.0
        for unit in range(n_units):
            target, speed = NOBODY, roster.speed[unit]
            if unit >= roster.n_agents:
                if health[slot, unit] > 0:
                    target = scripted_target(roster, field, slot, unit)
            elif allowed(roster, field, slot, unit, actions[slot, unit]):
                east, north = heading(actions[slot, unit])
                moves[unit, 0], moves[unit, 1] = east * speed, north * speed
                if actions[slot, unit] >= FIRST_TARGET:
                    target = named_unit(roster, unit, actions[slot, unit])
            field.target[slot, unit] = target
            if target == NOBODY:
                continue
            away = distance(position, slot, unit, target)
            if away <= roster.range[unit]:
                power = roster.power[unit] * (1 + SPREAD * centred(field.dice, slot))
                changes[target] += power if roster.heals[unit] else -power
            spare = away - roster.range[unit] / 2
            if spare > 0:
                share = min(speed, spare, away / 2) / away  # two that charge each other never cross
                for axis in range(2):
                    gap = position[slot, target, axis] - position[slot, unit, axis]
                    moves[unit, axis] = share * gap

        team_fights = enemy_fights = False
        for unit in range(n_units):
            position[slot, unit, 0] += moves[unit, 0]
            position[slot, unit, 1] += moves[unit, 1]
            health[slot, unit] = min(
                max(health[slot, unit] + changes[unit], 0), roster.health[unit]
            )
            if health[slot, unit] > 0 and not roster.heals[unit]:
                team_fights |= unit < roster.n_agents
                enemy_fights |= unit >= roster.n_agents
        for unit in range(n_units):  # healers fall with their side's last fighter
            if not (team_fights if unit < roster.n_agents else enemy_fights):
                health[slot, unit] = 0.0
        field.steps[slot] += 1


@uncounted
def look(
    roster: Roster,
    field: Field,
    slots: np.ndarray,
    obs: np.ndarray,
    state: np.ndarray,
    avail_actions: np.ndarray,
) -> None:
    """Fill in a row of the three arrays, which start as zeros, for each of ``slots``.

    An agent's observation, with K numbers for a unit's kind:

    - itself: x, y, health, kind;
    - each enemy, then each other agent: 1, whether it can be targeted, distance, east, north,
      health, kind. All are zero for a unit that is dead or out of sight.

    The state is x, y, health and kind of every living unit. Health is a share of the unit's full
    health, x and y span [-1, 1], and the other lengths are shares of the sight range.
    """
    position, health = field.position, field.health
    n_agents, (n_units, n_kinds) = roster.n_agents, roster.kind.shape
    own = OWN_FEATURES + n_kinds
    for row, slot in enumerate(slots):
        for unit in range(n_units):
            if health[slot, unit] > 0:
                state[row, unit * own] = 2 * position[slot, unit, 0] / ARENA - 1
                state[row, unit * own + 1] = 2 * position[slot, unit, 1] / ARENA - 1
                state[row, unit * own + 2] = health[slot, unit] / roster.health[unit]
                for k in range(n_kinds):
                    state[row, unit * own + OWN_FEATURES + k] = roster.kind[unit, k]

        for agent in range(n_agents):
            for action in range(avail_actions.shape[2]):
                avail_actions[row, agent, action] = allowed(roster, field, slot, agent, action)
            if health[slot, agent] <= 0:
                continue
            for k in range(own):
                obs[row, agent, k] = state[row, agent * own + k]
            at = own
            for turn in range(n_units):
                unit = (n_agents + turn) % n_units
                if unit == agent:
                    continue
                away = distance(position, slot, agent, unit)
                if health[slot, unit] > 0 and away <= SIGHT:
                    patient = unit < n_agents and not roster.heals[unit]
                    suits = patient if roster.heals[agent] else unit >= n_agents
                    obs[row, agent, at] = 1
                    obs[row, agent, at + 1] = suits and away <= REACH
                    obs[row, agent, at + 2] = away / SIGHT
                    for axis in range(2):
                        gap = position[slot, unit, axis] - position[slot, agent, axis]
                        obs[row, agent, at + 3 + axis] = gap / SIGHT
                    for k in range(1 + n_kinds):  # health and kind
                        obs[row, agent, at + 5 + k] = state[row, unit * own + 2 + k]
                at += SEEN_FEATURES + n_kinds
