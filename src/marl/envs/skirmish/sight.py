"""What the agents see of a fight, and its global state, compiled.

An agent's observation, with K numbers for a unit's kind:

- itself: x, y, health, kind;
- each enemy, then each other agent: 1, whether it can be targeted, distance, east, north, health,
  kind. All are zero for a unit that is dead or out of sight.

The state is x, y, health and kind of every living unit. Health is a share of the unit's full
health, x and y span [-1, 1], and the other lengths are shares of the sight range.
"""

import numpy as np

from marl.core.compiled import compiled
from marl.envs.skirmish.maps import Roster
from marl.envs.skirmish.rules import ARENA, REACH, SIGHT, Field, allowed, distance

OWN_FEATURES = 3
SEEN_FEATURES = 6


@compiled()
def look(
    roster: Roster,
    field: Field,
    slots: np.ndarray,
    obs: np.ndarray,
    state: np.ndarray,
    avail_actions: np.ndarray,
) -> None:
    """Fill in a row of the three arrays, which start as zeros, for each of ``slots``."""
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
