"""A task that random play all but never solves: env=benchmarks.scenes.maze:Maze"""

import numpy as np

import marl

PLAN = """\
#############
#S..#.......#
###.#.###.#.#
#...#...#.#.#
#.#####.#.###
#.#...#.#...#
#.#.#.#.###.#
#...#...#...#
#.#######.#.#
#...#...#.#.#
###.#.#.###.#
#.....#.#E..#
#############"""
WALLS = np.array([[sign == "#" for sign in line] for line in PLAN.splitlines()])
N_AGENTS, SIDE, TIME_LIMIT = 2, 6, 100
EXIT = 5, 4  # row and column; the start is at 0, 0
MOVES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])


class Maze(marl.LockstepEnvironment):
    """Two agents start at S, and see only which cell each is in. When either reaches E, which is
    23 moves away, the team earns 1 and the episode ends."""

    Settings = marl.EnvSettings

    def __init__(self, settings: marl.EnvSettings, context: marl.EnvContext) -> None:
        sensors, actions = (marl.Sensor("obs", (SIDE**2,)),), marl.ActionSpec((len(MOVES),))
        super().__init__(marl.EnvSpec(N_AGENTS, sensors, actions), context.n_copies)
        self.places = np.zeros((self.n_slots, N_AGENTS, 2), np.int64)
        self.steps = np.zeros(self.n_slots, np.int64)

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        self.places[slots] = self.steps[slots] = 0

    def advance(self, actions: marl.Actions) -> marl.Outcomes:
        moves = MOVES[actions.discrete[..., 0]]
        between = 2 * self.places + 1 + moves
        self.places += moves * ~WALLS[between[..., 0], between[..., 1], None]
        self.steps += 1
        won = self._won()
        none = np.zeros((self.n_slots, N_AGENTS), np.float32)
        return marl.Outcomes(none, won.astype(np.float32), won, ~won & (self.steps >= TIME_LIMIT))

    def observe(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        everyone = np.ones((len(slots), N_AGENTS), bool)
        return {
            "obs": np.eye(SIDE**2, dtype=np.float32)[self.places[slots] @ (SIDE, 1)],
            "avail_actions": np.ones((len(slots), N_AGENTS, len(MOVES)), bool),
            "alive": everyone,
            "acts": everyone,
        }

    def final_info(self, slots: np.ndarray) -> list[dict[str, float]]:
        return [{"success": float(won)} for won in self._won()[slots]]

    def _won(self) -> np.ndarray:
        return (self.places == EXIT).all(-1).any(-1)
