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


class PushBlocks(TeamEnv):
    """A task of the size of Unity's PushBlockCollab, for measuring memory.

    Three agents see 20x20x6 grids centred on themselves, and have 1,000 decisions to push three
    blocks to the top row. Only that is rewarded.
    """

    SIDE, VIEW, LIMIT = 12, 20, 1000
    MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1)])
    spec = EnvSpec(3, (Sensor("obs_grid", (VIEW, VIEW, 6), "image", "uint8"),), ActionSpec((7,)))

    def reset(self, seed):
        cells = np.random.default_rng(seed).choice(8 * 8, 6, replace=False)
        self.agents, self.blocks = np.stack(np.divmod(cells, 8), -1).reshape(2, 3, 2) + 3
        self.clock = 0
        return self.show()

    def step(self, actions):
        scored = self.scored().sum()
        for place, move in zip(self.agents, self.MOVES[actions.discrete[:, 0]], strict=True):
            pushed = (self.blocks == place + move).all(axis=1) & ~self.scored()
            self.blocks[pushed] = (self.blocks[pushed] + move).clip(0, self.SIDE - 1)
            place[:] = (place + move).clip(0, self.SIDE - 1)
        self.clock += 1
        done = bool(self.scored().all())
        reward = float(self.scored().sum() - scored)
        return self.show(), Outcome(reward, None, done, self.clock == self.LIMIT and not done)

    def scored(self):
        return self.blocks[:, 0] == 0

    def show(self):
        margin = self.VIEW // 2
        world = np.zeros((self.SIDE + self.VIEW, self.SIDE + self.VIEW, 6), np.uint8)
        world[..., 0] = 255  # walls, the goal, agents, and a channel for each block
        arena = world[margin:-margin, margin:-margin]
        arena[..., 0], arena[0, :, 1], arena[*self.agents.T, 2] = 0, 255, 255
        arena[*self.blocks.T, [3, 4, 5]] = 255
        return Observation([world[y : y + self.VIEW, x : x + self.VIEW] for y, x in self.agents])
