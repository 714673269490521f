"""A game of two sides whose best play is known."""

import numpy as np

import marl
from marl.envs.split import TeamsSettings

QUICK = {
    "seed": 1,
    "batch_size_run": 4,
    "test_nepisode": 8,
    "hidden_dim": 16,
    "use_tensorboard": False,
    "use_cuda": False,
    "scene_defaults": False,
}


class Duel(marl.TeamEnv):
    """Each side is shown a sign of its own, and scores for naming it. The higher score wins.

    A match lasts 1 to 3 steps, so the slots don't end together.
    """

    Settings = TeamsSettings
    spec = marl.EnvSpec(2, (marl.Sensor("obs", (4,)),), marl.ActionSpec((4,)))
    teams = ("Player?team=0", "Player?team=1")

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.left, self.scores = self.rng.integers(1, 4), np.zeros(2)
        return self.show()

    def step(self, actions):
        self.scores += actions.discrete[:, 0] == self.answers()
        self.left -= 1
        lead = np.sign(self.scores - self.scores[::-1]) * (self.left == 0)
        return self.show(), marl.Outcome(rewards=lead, terminated=self.left == 0)

    def answers(self):
        return self.signs

    def show(self):
        self.signs = self.rng.integers(4, size=2)
        return marl.Observation(np.eye(4)[self.signs])


class UnlikeDuel(Duel):
    """The second side must name the next sign, so one policy can't serve both."""

    teams = ("Left?team=0", "Right Hand?team=1")

    def answers(self):
        return (self.signs + np.arange(2)) % 4


def train(env=Duel, config="ippo", **settings):
    return marl.train(config, env, **QUICK | settings)


def arrays(folder):
    """Every array of the latest step, but for the experience."""
    latest = max(folder.iterdir(), key=lambda path: int(path.name))
    found = {}
    for file in (*latest.rglob("learner.npz"), latest / "loop.npz"):
        with np.load(file) as archive:
            found |= {(str(file.relative_to(latest)), k): x.tobytes() for k, x in archive.items()}
    return found


def answers(policy, offset=0):
    """How many of the four signs it answers rightly."""
    named = []
    for sign in np.eye(4):
        policy.reset()
        named.append(policy.act(sign[None]).discrete[0, 0])
    return int((np.array(named) == (np.arange(4) + offset) % 4).sum())
