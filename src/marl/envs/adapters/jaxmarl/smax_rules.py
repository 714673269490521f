"""SMAX's step for numba. Units are numbered allies first; N counts them all, and A the allies.

The tests hold it to the package, step by step and with the same random numbers.
"""

import math
from typing import NamedTuple

import numpy as np

from marl.core.compiled import compiled
from marl.envs.adapters.jaxmarl.threefry import Key, child, choice, uniform

HEADINGS = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]], np.float32)
STOP, FIRST_SHOT = 4, 5  # the actions that follow the four headings
OTHER, OWN = 7, 4  # how many features of a unit come before its one-hot kind


class Rules(NamedTuple):
    """The package's own numbers. The arrays are by kind of unit."""

    n_allies: int
    size: np.ndarray  # [2]: the map's
    ticks: int  # in a step
    seconds: float  # in a tick
    speed: np.ndarray
    damage: np.ndarray
    reach: np.ndarray
    sight: np.ndarray
    radius: np.ndarray
    health: np.ndarray
    reload: np.ndarray
    walls_kill: bool
    shows_enemy_actions: bool
    enemies_shoot: bool
    enemies_aim_at_random: bool


class Battles(NamedTuple):
    """The package's own state, changed in place."""

    position: np.ndarray  # [S, N, 2]
    alive: np.ndarray  # [S, N]
    health: np.ndarray  # [S, N]
    kind: np.ndarray  # [S, N]
    cooldown: np.ndarray  # [S, N]
    heading: np.ndarray  # [S, N, 2]: of the last action
    shot: np.ndarray  # [S, N]: the last action if it was a shot, or else 0
    goal: np.ndarray  # [S, N - A, 2]: where an enemy goes that sees nobody; 0 until it is set
    prey: np.ndarray  # [S, N - A]: whom an enemy is shooting, or -1


@compiled()
def _distance(position: np.ndarray, a: int, b: int) -> float:
    return math.sqrt(
        (position[a, 0] - position[b, 0]) ** 2 + (position[a, 1] - position[b, 1]) ** 2
    )


@compiled()
def _enemy_action(rules: Rules, b: Battles, slot: int, enemy: int, key: Key) -> int:
    """Shoot whoever is in reach, or chase someone in sight, or cross the map.

    An enemy numbers the allies backwards.
    """
    n, position = rules.n_allies, b.position[slot]
    me = n + enemy
    kind, goal, prey = b.kind[slot, me], b.goal[slot, enemy], b.prey[slot, enemy]
    if prey < 0 and goal[0] == 0 and goal[1] == 0:
        goal[0], goal[1] = rules.size[0] - position[me, 0], rules.size[1] - position[me, 1]
    seen, in_reach = np.zeros(n, np.bool_), np.zeros(n, np.bool_)
    closest, least = -1, math.inf
    for index in range(n):
        distance = _distance(position, me, n - 1 - index)
        seen[index] = b.alive[slot, n - 1 - index] and distance < rules.sight[kind]
        in_reach[index] = seen[index] and distance < rules.reach[kind]
        if in_reach[index] and distance < least:
            closest, least = index, distance
    if prey < 0 or not in_reach[prey]:
        at_random = rules.enemies_aim_at_random and closest >= 0
        prey = choice(child(key, 1), in_reach) if at_random else closest
    b.prey[slot, enemy] = prey
    if prey >= 0 and rules.enemies_shoot:
        return FIRST_SHOT + prey
    if seen.any():
        goal = position[n - 1 - choice(child(key, 0), seen)]
    x, y = goal[0] - position[me, 0], goal[1] - position[me, 1]
    gains = y, x, -y, -x
    return gains.index(max(gains))


@compiled()
def _tick(rules: Rules, b: Battles, slot: int, key: Key, before: np.ndarray) -> None:
    """Everyone moves or shoots at once. ``before`` is room for the positions."""
    n, position, alive, health = rules.n_allies, b.position[slot], b.alive[slot], b.health[slot]
    before[:] = position
    for unit in range(len(alive)):
        if not alive[unit]:
            continue
        kind, aim = b.kind[slot, unit], b.shot[slot, unit] - FIRST_SHOT
        target = n + aim if unit < n else n - 1 - aim
        is_ready = aim >= 0 and b.cooldown[slot, unit] <= 0 and alive[target]
        if is_ready and _distance(before, unit, target) < rules.reach[kind]:
            health[target] = max(health[target] - rules.damage[kind], 0)
            luck = 3 * uniform(child(key, unit)) - 1
            b.cooldown[slot, unit] = rules.reload[kind] + luck * rules.seconds
        else:
            b.cooldown[slot, unit] -= rules.seconds
        for axis in range(2):
            stride = b.heading[slot, unit, axis] * rules.speed[kind] * rules.seconds
            position[unit, axis] = min(max(position[unit, axis] + stride, 0), rules.size[axis])
            if rules.walls_kill and not 0 < position[unit, axis] < rules.size[axis]:
                health[unit] = 0
    for unit in range(len(alive)):
        alive[unit] = health[unit] > 0
    _part(rules, position, alive, b.kind[slot], before)


@compiled()
def _part(
    rules: Rules, position: np.ndarray, alive: np.ndarray, kind: np.ndarray, before: np.ndarray
) -> None:
    """Two living units that overlap each give way by half."""
    before[:] = position
    for one in range(len(alive)):
        for other in range(one if alive[one] else 0):
            x, y = before[one, 0] - before[other, 0], before[one, 1] - before[other, 1]
            room = rules.radius[kind[one]] + rules.radius[kind[other]]
            if alive[other] and x * x + y * y < room * room:
                share = max(room / (math.sqrt(x * x + y * y) + 1e-6) - 1, 0) / 2
                position[one, 0] += x * share
                position[one, 1] += y * share
                position[other, 0] -= x * share
                position[other, 1] -= y * share


@compiled()
def play(
    rules: Rules,
    b: Battles,
    slots: np.ndarray,
    keys: np.ndarray,
    steps: np.ndarray,
    choices: np.ndarray,
) -> None:
    """One step of each of ``slots``, given ``keys`` ``[S, 2]`` and ``choices`` ``[S, A]``."""
    n, scratch = rules.n_allies, np.empty_like(b.position[0])
    for slot in slots:
        key = child((np.int64(keys[slot, 0]), np.int64(keys[slot, 1])), steps[slot])
        key, for_enemies = child(key, 0), child(key, 1)
        for unit in range(b.alive.shape[1]):
            action = STOP
            if b.alive[slot, unit] and unit < n:
                action = choices[slot, unit]
            elif b.alive[slot, unit]:
                action = _enemy_action(rules, b, slot, unit - n, child(for_enemies, unit - n))
            b.shot[slot, unit] = action if action >= FIRST_SHOT else 0
            for axis in range(2):
                b.heading[slot, unit, axis] = HEADINGS[action, axis] if action < STOP else 0
        for _ in range(rules.ticks):
            _tick(rules, b, slot, child(key, 1), scratch)
            key = child(key, 0)


@compiled()
def look(
    rules: Rules,
    b: Battles,
    slots: np.ndarray,
    obs: np.ndarray,
    state: np.ndarray,
    allowed: np.ndarray,
) -> None:
    """Fill in the zeroed ``obs``, ``state`` and ``allowed``, which have a row for each slot."""
    n, n_units, n_kinds = rules.n_allies, b.alive.shape[1], len(rules.health)
    for row, slot in enumerate(slots):
        position = b.position[slot]
        allowed[row, :, STOP] = True
        for unit in range(n_units):
            kind, tail = b.kind[slot, unit], n_units * (OWN + n_kinds)
            state[row, tail + unit], state[row, tail + n_units + unit] = unit >= n, kind
            if not b.alive[slot, unit]:
                continue
            health, cooldown = b.health[slot, unit] / rules.health[kind], b.cooldown[slot, unit]
            x, y, at = position[unit, 0], position[unit, 1], unit * (OWN + n_kinds)
            state[row, at], state[row, at + 1], state[row, at + 2] = health, x, y
            state[row, at + 3], state[row, at + OWN + kind] = cooldown, 1
            waiting = min(max(cooldown / rules.reload[kind], 0), 1)
            last_action = FIRST_SHOT - 1 + (n_units - n if unit < n else n)
            for agent in range(n):
                if not b.alive[slot, agent]:
                    continue
                seen, own_kind = obs[row, agent], b.kind[slot, agent]
                if agent == unit:
                    at = (n_units - 1) * (OTHER + n_kinds)
                    seen[at], seen[at + 1], seen[at + 2] = (
                        health,
                        x / rules.size[0],
                        y / rules.size[1],
                    )
                    seen[at + 3], seen[at + OWN + kind] = waiting, 1
                    allowed[row, agent, :STOP] = True
                    continue
                distance, sight = _distance(position, agent, unit), rules.sight[own_kind]
                if unit >= n:
                    allowed[row, agent, FIRST_SHOT + unit - n] = distance < rules.reach[own_kind]
                if distance >= sight:
                    continue
                at = (unit - (unit > agent)) * (OTHER + n_kinds)
                seen[at], seen[at + 6], seen[at + OTHER + kind] = health, waiting, 1
                seen[at + 1] = (x - position[agent, 0]) / sight
                seen[at + 2] = (y - position[agent, 1]) / sight
                if unit < n or rules.shows_enemy_actions:
                    seen[at + 3], seen[at + 4] = b.heading[slot, unit, 0], b.heading[slot, unit, 1]
                    seen[at + 5] = b.shot[slot, unit] / last_action
