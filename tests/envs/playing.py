"""Building, playing and comparing environments in tests."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from marl.core.catalog import ENVIRONMENTS
from marl.core.seeding import EpisodeSeeds
from marl.core.settings import Part
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.contract import Actions, EnvContext
from marl.envs.factory import make_env, make_team
from marl.envs.random_play import random_actions
from marl.envs.team import Observation, Outcome, TeamEnv
from marl.envs.wrappers import WrapperSettings

COUNTER = "tests.envs.playing:Counter"


def part(name, /, **settings):
    return Part.named(ENVIRONMENTS, name, **settings)


def team(name, /, **settings):
    return make_team(part(name, **settings))


def batch(name, n_copies=1, /, **settings):
    return make_env(part(name, **settings), EnvContext(n_copies))


def choose(*choices):
    """One team's actions, where each agent has one branch."""
    return Actions(np.array(choices)[:, None], np.zeros((len(choices), 0), np.float32))


def play(env, steps, seed=0, rows=None):
    """Reports of random play, from a reset or from ``rows``."""
    rng = np.random.default_rng(seed)
    reports = [deepcopy(env.reset(EpisodeSeeds(seed))) if rows is None else rows]
    for _ in range(steps):
        allowed = reports[-1].view["avail_actions"][reports[-1].n_ended :]
        reports.append(deepcopy(env.step(random_actions(env.spec.actions, allowed, rng))))
    return reports


def assert_same_reports(ours, theirs):
    assert len(ours) == len(theirs)
    for a, b in zip(ours, theirs, strict=True):
        for name in a.__slots__:
            np.testing.assert_equal(getattr(a, name), getattr(b, name), err_msg=name)


class Counter(TeamEnv):
    """Shows its seed, its step and its summed actions. It ends after 2 + seed % 4 steps, by
    termination if the seed is even. Agent 1 dies at step 3."""

    @dataclass(frozen=True)
    class Settings(WrapperSettings):
        extra_steps: int = 0

    spec = EnvSpec(2, (Sensor("obs", (3,)),), ActionSpec((3,), 1), (Sensor("state", (1,)),))
    bonus = 0.0

    def reset(self, seed):
        self.seed, self.t, self.total = seed, 0, np.zeros(2)
        return self.observe()

    def step(self, actions):
        self.t += 1
        self.total += actions.discrete[:, 0] + actions.continuous.sum(-1)
        over = self.t == 2 + self.seed % 4 + self.settings.extra_steps
        info = {"length": self.t, "won": np.True_, "note": "text", "path": [1, 2]}
        return self.observe(), Outcome(
            self.t + self.bonus, [1, 2], over and self.seed % 2 == 0, over, info
        )

    def observe(self):
        obs = [[self.seed % 1000, self.t, total] for total in self.total]
        return Observation(obs, state=[self.t], alive=[True, self.t < 3])

    def set_parameters(self, parameters):
        self.bonus = parameters["bonus"]

    def render(self):
        return np.full((2, 4, 3), self.t, np.uint8)
