"""Playing at random, to see how long episodes are and how rare rewards."""

from collections import Counter

import numpy as np

from marl.core.rewards import RewardSettings
from marl.core.seeding import EpisodeSeeds
from marl.core.survey import Survey
from marl.envs.contract import Environment
from marl.envs.random_play import random_actions

ENOUGH_EPISODES, ENOUGH_STEPS = 16, 2000  # either, once half of the areas have ended an episode
LONGEST = 1024  # steps of one episode that are waited for
SEED = 0  # not the run's, so that its seeds get the same settings


def survey(env: Environment, rewards: RewardSettings) -> Survey:
    rng, rows = np.random.default_rng(SEED), env.reset(EpisodeSeeds(SEED))
    open_steps: Counter[int] = Counter()
    lengths: list[int] = []
    earned, terminated, steps, n_ended = [], [], 0, 0
    timed_out = False
    while max(open_steps.values(), default=0) < LONGEST:
        waiting = slice(rows.n_ended, None)
        open_steps.update(rows.slot[waiting].tolist())
        steps += len(rows) - rows.n_ended
        rows = env.step(random_actions(env.spec.actions, rows.view["avail_actions"][waiting], rng))
        lengths += [open_steps.pop(slot, 0) for slot in rows.slot[: rows.n_ended].tolist()]
        n_ended, timed_out = len(lengths), timed_out or bool(rows.truncated.any())
        earned.append(rewards.learned_from(rows.team_reward[:, None], rows.rewards)[~rows.first])
        terminated.append(rows.terminated[~rows.first])
        is_enough = n_ended >= ENOUGH_EPISODES or steps >= ENOUGH_STEPS
        if is_enough and 2 * n_ended >= env.n_slots:
            break
    else:
        lengths += open_steps.values()
    share, size = _telling(np.concatenate(earned), np.concatenate(terminated))
    return Survey(
        env.n_slots, max(int(np.median(lengths)), 1), share, size, steps, n_ended > 0, timed_out
    )


def _telling(earned: np.ndarray, terminated: np.ndarray) -> tuple[float, float]:
    """The share of steps whose rewards ``[N, 1 or A]`` tell something, and those rewards' size.

    What every step earns or costs tells nothing, until an ending puts a stop to it.
    """
    typical = np.sort(earned, 0)[len(earned) // 2]
    unusual = ~np.isclose(earned, typical, rtol=0.01)
    sizes = np.abs(earned - typical)[unusual & np.isfinite(earned)]
    size = float(np.median(sizes)) if len(sizes) else 1.0
    return float(np.mean(unusual.any(1) | (terminated & typical.any()))), size
