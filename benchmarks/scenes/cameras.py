"""A stand-in for a game with cameras, for timing alone: its pictures are stored noise."""

import numpy as np

import marl

AGENTS, STEPS, PICTURE = 2, 25, (84, 84, 3)


class Cameras(marl.TeamEnv):
    spec = marl.EnvSpec(
        AGENTS, (marl.Sensor("obs_camera", PICTURE, "image", "uint8"),), marl.ActionSpec((5,))
    )
    film = np.random.default_rng(0).integers(0, 256, (STEPS + 1, AGENTS, *PICTURE), np.uint8)

    def reset(self, seed: int) -> marl.Observation:
        self.t = 0
        return marl.Observation(self.film[0])

    def step(self, actions: marl.Actions) -> tuple[marl.Observation, marl.Outcome]:
        self.t += 1
        return marl.Observation(self.film[self.t]), marl.Outcome(truncated=self.t == STEPS)
