"""Small environments for the player to host."""

import numpy as np

from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.batched import Batched
from marl.envs.team import Observation, Outcome, TeamEnv


def copies(kind, *arguments, **keywords):
    return lambda context: Batched(lambda: kind(*arguments, **keywords), context.n_copies)


class Ticks(TeamEnv):
    """The scene of the recorded traces, a tick at a time."""

    spec = EnvSpec(3, (Sensor("obs", (2,)),), ActionSpec((4, 2)))

    def __init__(self, end, cut=False, death=None):
        self.end, self.cut, self.death = end, cut, death

    def reset(self, seed):
        self.clock = 0
        return self.show()

    def step(self, actions):
        self.clock += 1
        over = self.clock == self.end
        return self.show(), Outcome(1 + 100 * over, None, over and not self.cut, over and self.cut)

    def show(self):
        return Observation(
            obs=[[seat, self.clock] for seat in range(3)],
            avail_actions=[[1, 0, 1, 1, 0, 1]] * 3,
            alive=[self.death is None or self.clock < self.death, True, True],
            acts=[self.clock % 5 == 0] * 3,
        )


class Noise(TeamEnv):
    """Random readings of any spec, for three steps. It keeps what it showed and was sent."""

    def __init__(self, spec, shown, received):
        self.spec, self.shown, self.received = spec, shown, received

    def reset(self, seed):
        self.rng, self.clock = np.random.default_rng(seed), 0
        return self.show()

    def step(self, actions):
        self.received.append(actions)
        self.clock += 1
        rewards = np.arange(self.spec.n_agents) + 1
        return self.show(), Outcome(10.0, rewards, terminated=self.clock == 3)

    def show(self):
        readings = {
            name: self.rng.integers(256, size=shape).astype(dtype)
            for name, (shape, dtype) in self.spec.view_layout().items()
            if name.startswith(("obs", "state"))
        }
        self.shown.append(readings)
        return Observation(readings, readings)


class Beacons(TeamEnv):
    """Each agent's grid has a beacon in one half. The team earns 1 if both name their half.

    The beacon is in the second PNG, among decoys in the other channels. Chance earns 0.25.
    """

    spec = EnvSpec(2, (Sensor("obs_grid", (6, 8, 4), "image", "uint8"),), ActionSpec((2,)))

    def reset(self, seed):
        rng = np.random.default_rng(seed)
        grid = np.zeros((2, 6, 8, 4), np.uint8)
        rows, columns = rng.integers(6, size=(2, 4)), rng.integers(8, size=(2, 4))
        grid[[[0], [1]], rows, columns, np.arange(4)] = 255
        self.halves, self.seen = columns[:, 3] // 4, Observation(grid)
        return self.seen

    def step(self, actions):
        right = (actions.discrete[:, 0] == self.halves).all()
        return self.seen, Outcome(float(right), terminated=True)
