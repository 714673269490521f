"""Scripted teams. Each decides from its agents' own observations and masks alone."""

import numpy as np

from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import Actions, EnvContext
from marl.tasks.skirmish import Skirmish, SkirmishSettings
from marl.tasks.skirmish.rules import EAST, FIRST_TARGET, OWN_FEATURES, SEEN_FEATURES, STOP, WEST

DISTANCE, HEALTH = 2, 5


def skirmish(map_name, n_copies=1):
    return Skirmish(SkirmishSettings(map_name), EnvContext(n_copies))


def enemies_seen(env, obs):
    """``[R, A, enemies, features]``."""
    n_units, n_kinds = env.roster.kind.shape
    others = obs[..., OWN_FEATURES + n_kinds :].reshape(*obs.shape[:2], -1, SEEN_FEATURES + n_kinds)
    return others[:, :, : n_units - env.spec.n_agents]


def at_random(env, obs, avail, rng):
    return (rng.random(avail.shape) * avail).argmax(-1)


def attack_lowest(cost, avail, otherwise):
    targets = avail[..., FIRST_TARGET:]
    choice = FIRST_TARGET + np.where(targets, cost, np.inf).argmin(-1)
    waiting = np.where(avail[..., otherwise], otherwise, avail.argmax(-1))
    return np.where(targets.any(-1), choice, waiting)


def nearest(env, obs, avail, rng, otherwise=EAST):
    return attack_lowest(enemies_seen(env, obs)[..., DISTANCE], avail, otherwise)


def nearest_standing(env, obs, avail, rng):
    return nearest(env, obs, avail, rng, STOP)


def focus_fire(env, obs, avail, rng, otherwise=STOP):
    """Everyone strikes the weakest enemy in reach; among equals, the first."""
    return attack_lowest(enemies_seen(env, obs)[..., HEALTH], avail, otherwise)


def any_target(env, obs, avail, rng):
    return attack_lowest(rng.random(avail[..., FIRST_TARGET:].shape), avail, EAST)


def decoy(env, obs, avail, rng):
    """The first agent, whom two enemies face, runs; the others strike."""
    choice = focus_fire(env, obs, avail, rng)
    choice[:, 0] = np.where(avail[:, 0, WEST], WEST, choice[:, 0])
    return choice


def play(map_name, team, n_episodes=500, seed=0):
    """Each slot's first episode: whether it was won, its return and its length."""
    env, rng = skirmish(map_name, n_episodes), np.random.default_rng(seed)
    won, returns, lengths = np.zeros((3, n_episodes))
    playing = np.ones(n_episodes, bool)
    rows = env.reset(EpisodeSeeds(seed))
    while playing.any():
        obs, avail = (rows.view[name][rows.n_ended :] for name in ("obs", "avail_actions"))
        choice = team(env, obs, avail, rng)[..., None]
        assert np.take_along_axis(avail, choice, -1).all()
        rows = env.step(Actions(choice, np.zeros((*choice.shape[:2], 0))))
        np.add.at(returns, rows.slot, rows.team_reward * playing[rows.slot])
        lengths += playing
        for slot, info in zip(rows.slot, rows.info, strict=False):
            won[slot] += playing[slot] * info["battle_won"]
            playing[slot] = False
    return won, returns, lengths
