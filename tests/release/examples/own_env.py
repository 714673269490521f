"""Your own environment: ``marl with config=qmix env=examples.own_env:Rendezvous t_max=20000``."""

from dataclasses import dataclass

import numpy as np

import marl


class Rendezvous(marl.TeamEnv):
    """Two agents in a corridor must both stand on the goal. Each goes left, stays or goes right."""

    @dataclass(frozen=True)
    class Settings(marl.EnvSettings):
        length: int = marl.setting(7, "Cells in the corridor.", at_least=3)  # env_args.length

    spec = marl.EnvSpec(2, (marl.Sensor("obs", (2,)),), marl.ActionSpec(branches=(3,)))

    def reset(self, seed: int) -> marl.Observation:
        cells = np.random.default_rng(seed).permutation(self.settings.length)
        self.goal, self.places, self.steps = cells[0], cells[1:3], 0
        return self.observe()

    def step(self, actions: marl.Actions) -> tuple[marl.Observation, marl.Outcome]:
        self.places = self.places + actions.discrete[:, 0] - 1
        self.steps += 1
        distance = np.abs(self.goal - self.places).sum()
        return self.observe(), marl.Outcome(
            team_reward=-distance / self.settings.length,
            terminated=distance == 0,
            truncated=self.steps == 2 * self.settings.length,
            info={"met": distance == 0},  # logged as met_mean
        )

    def observe(self) -> marl.Observation:
        last = self.settings.length - 1
        to_goal = (self.goal - self.places) / last  # networks learn best from numbers in [-1, 1]
        return marl.Observation(
            obs=np.stack([to_goal, to_goal[::-1]], axis=1),  # a row per agent: mine, my partner's
            avail_actions=[[place > 0, True, place < last] for place in self.places],
        )
