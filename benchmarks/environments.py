"""Steps a second of each compiled task with 64 copies, beside the package whose rules it follows.

Actions are random and drawn beforehand. Ours are timed through ``Environment.step``, with restarts
and seeding; a reference is timed bare, without our adapter. The two take turns, and time is this
process's CPU time. Needs the extras lbforaging, rware and pettingzoo.

    python benchmarks/environments.py
"""

from collections.abc import Callable
from itertools import cycle
from statistics import median
from time import process_time
from typing import Any

import gymnasium
import numpy as np

from marl.core.catalog import ENVIRONMENTS
from marl.core.optional import require
from marl.core.seeding import EpisodeSeeds
from marl.core.settings import Part
from marl.envs.contract import Actions, EnvContext

COPIES = 64
TURNS = 5
SECONDS_A_TURN = 0.3
DRAWS = 997  # of actions; a prime, so that episodes don't repeat them in step

Step = Callable[[], object]


def compiled_task(part: Part[Any]) -> Step:
    env, rng = part.build(EnvContext(COPIES)), np.random.default_rng(0)
    shape, kinds = (DRAWS, COPIES, env.spec.n_agents), env.spec.actions
    discrete = rng.integers(kinds.n_joint, size=(*shape, len(kinds.branches)))
    continuous = rng.uniform(-1, 1, (*shape, kinds.continuous)).astype(np.float32)
    actions = cycle(map(Actions, discrete, continuous))
    env.reset(EpisodeSeeds(0))
    return lambda: env.step(next(actions))


def gymnasium_task(key: str) -> Step:
    env = gymnasium.make(key, disable_env_checker=True).unwrapped
    env.action_space.seed(0)
    actions = cycle([env.action_space.sample() for _ in range(DRAWS)])
    env.reset(seed=0)
    return lambda: env.step(next(actions))[2] and env.reset()


def simple_spread(continuous_actions: bool) -> Step:
    module = require("mpe2.simple_spread_v4", "pettingzoo")
    env = module.parallel_env(continuous_actions=continuous_actions)
    env.reset(seed=0)
    actions = cycle([{a: env.action_space(a).sample() for a in env.agents} for _ in range(DRAWS)])
    return lambda: env.step(next(actions)) if env.agents else env.reset()


def calls_a_second(step: Step) -> float:
    calls, start = 0, process_time()
    while (spent := process_time() - start) < SECONDS_A_TURN:
        for _ in range(50):
            step()
        calls += 50
    return calls / spent


def compare(name: str, reference: Step | None, **settings: Any) -> None:
    part = Part.named(ENVIRONMENTS, name, **settings)
    step = compiled_task(part)
    step()  # compiles
    ours, theirs = [], []
    for _ in range(TURNS):
        ours.append(COPIES * calls_a_second(step))
        if reference:
            theirs.append(calls_a_second(reference))
    line = f"{part.settings.task():32}{median(ours):12,.0f}"
    if reference:
        ratio = median(a / b for a, b in zip(ours, theirs, strict=True))
        line += f"{median(theirs):12,.0f}{ratio:8,.0f}"
    print(line, flush=True)


def main() -> None:
    print(f"{'task':32}{'steps/s':>12}{'reference':>12}{'ratio':>8}")
    for key in ("Foraging-8x8-2p-2f-coop-v3", "Foraging-8x8-2p-2f-v3", "Foraging-15x15-4p-4f-v3"):
        compare("foraging", gymnasium_task(f"lbforaging:{key}"), key=key)
    for key in ("rware-tiny-2ag-v2", "rware-small-4ag-v2"):
        compare("warehouse", gymnasium_task(f"rware:{key}"), key=key)
    for continuous in (False, True):
        compare("spread", simple_spread(continuous), continuous_actions=continuous)
    for map_name in ("3m", "2s3z", "MMM"):
        compare("skirmish", None, map_name=map_name)


if __name__ == "__main__":
    main()
