"""An environment of your own. From the repository's root:

marl check-env with env=examples.own_env:Rendezvous
marl with config=qmix env=examples.own_env:Rendezvous env_args.length=9 t_max=60000
"""

from dataclasses import dataclass

import numpy as np

from marl import Actions, ActionSpec, EnvSettings, EnvSpec, Observation, Outcome, Sensor, TeamEnv, setting


class Rendezvous(TeamEnv):
    """Two agents in a corridor win when both stand on the goal. Each goes left, stays or right."""

    @dataclass(frozen=True)
    class Settings(EnvSettings):
        length: int = setting(7, "Cells in the corridor.", at_least=3)  # env_args.length

    spec = EnvSpec(n_agents=2, sensors=(Sensor("obs", (2,)),), actions=ActionSpec(branches=(3,)))

    def reset(self, seed: int) -> Observation:
        cells = np.random.default_rng(seed).permutation(self.settings.length)
        self.goal, self.places, self.steps = cells[0], cells[1:3], 0
        return self.observe()

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        self.places = self.places + actions.discrete[:, 0] - 1
        self.steps += 1
        met = bool((self.places == self.goal).all())
        late = self.steps >= self.settings.length
        outcome = Outcome(team_reward=float(met), terminated=met, truncated=late, info={"met": met})
        return self.observe(), outcome

    def observe(self) -> Observation:
        to_goal, last = self.goal - self.places, self.settings.length - 1
        return Observation(
            obs=np.stack([to_goal, to_goal[::-1]], axis=1),  # a row per agent: mine, my partner's
            avail_actions=[[place > 0, True, place < last] for place in self.places],
        )
