"""Playing a compiled task beside the package whose rules it follows, through that one's adapter."""

import os

import numpy as np
from scipy import stats

from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import Actions

STEPS = int(os.environ.get("MARL_PARITY_STEPS", "1000"))
"""For each variant of each task."""


def side_by_side(ours, reference, adopt, policy, tolerance=0.0):
    """Start each episode from the reference's state, and check that every step agrees.

    ``adopt()`` copies that state into slot 0 of ours, and ``policy(rng)`` gives one team's actions.
    Yields the actions and the reference's outcome.
    """
    assert ours.spec == reference.spec
    rng, slot = np.random.default_rng(0), np.array([0])
    episode, over = 0, True

    def check(theirs):
        view = ours.observe(slot)
        np.testing.assert_allclose(view["obs"][0], theirs.obs["obs"], rtol=0, atol=tolerance)
        assert view["avail_actions"].all() and view["alive"].all() and view["acts"].all()

    for _ in range(STEPS):
        if over:
            episode += 1
            ours.restart(slot, np.array([episode]))
            seen = reference.reset(episode)
            adopt()
            check(seen)
        actions = policy(rng)
        seen, theirs = reference.step(actions)
        mine = ours.advance(Actions(actions.discrete[None], actions.continuous[None]))
        check(seen)
        np.testing.assert_allclose(mine.rewards[0], np.float32(theirs.rewards), 0, tolerance)
        assert mine.team_reward[0] == theirs.team_reward
        assert (mine.terminated[0], mine.truncated[0]) == (theirs.terminated, theirs.truncated)
        over = theirs.terminated or theirs.truncated
        yield actions, theirs


def first_observations(ours, reference):
    """``[episodes, A, size]`` from each: as many episodes as ours has slots."""
    theirs = [reference.reset(seed).obs["obs"].copy() for seed in range(ours.n_slots)]
    return ours.reset(EpisodeSeeds(0)).view["obs"], np.array(theirs)


def assert_same_distribution(ours, theirs):
    """Compare two samples ``[episodes, ...]`` number by number, with one chance in 1,000 in all."""
    ours, theirs = ours.reshape(len(ours), -1), theirs.reshape(len(theirs), -1)
    chances = []
    for a, b in zip(ours.T, theirs.T, strict=True):
        values, kinds = np.unique(np.concatenate([a, b]), return_inverse=True)
        if len(values) > 50:
            chances.append(stats.ks_2samp(a, b).pvalue)
        elif len(values) > 1:
            counts = [np.bincount(k, minlength=len(values)) for k in np.split(kinds, [len(a)])]
            chances.append(stats.chi2_contingency(counts).pvalue)
    assert min(chances) > 1e-3 / len(chances)
