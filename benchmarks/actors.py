"""How collection grows with the number of actors, and how many actors one learner can feed on.

The first part is timed by the clock, since its environment sleeps. The second is CPU time, in
this process, on skirmish 3m.

    python benchmarks/actors.py
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from marl import Actions, ActionSpec, EnvSpec, Observation, Outcome, Sensor, TeamEnv

SLEEP, EPISODE_STEPS = 0.01, 25
SECONDS = 10.0
STEPS = 5000


class Sleepy(TeamEnv):
    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        self.spec = EnvSpec(3, (Sensor("obs", (32,)),), ActionSpec((5,)))

    def reset(self, seed: int) -> Observation:
        self.t = 0
        return Observation({"obs": np.zeros((3, 32))})

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        time.sleep(SLEEP)
        self.t += 1
        outcome = Outcome(0.0, terminated=self.t == EPISODE_STEPS)
        return Observation({"obs": np.zeros((3, 32))}), outcome


def parts_of(words: str) -> AbstractContextManager[Any]:
    from marl.config import resolve
    from marl.experiment.build import build

    return build(
        resolve(f"config=qmix seed=1 use_cuda=False runner=async {words}".split()).settings
    )


def steps_a_second(n_actors: int) -> float:
    """Into the buffer, with weights sent as in training, from when every actor has delivered."""
    words = f"env=__main__:Sleepy batch_size_run=1 n_workers=1 n_actors={n_actors}"
    with parts_of(words) as parts:
        t_env, delivering = 0, set()

        def collect() -> None:
            nonlocal t_env
            collected = parts.runner.collect(parts.feed.demand(), t_env)
            parts.feed.store(collected)
            t_env += collected.steps
            delivering.update(episode.slot for episode in collected.episodes)

        while len(delivering) < n_actors:
            collect()
        first, began = t_env, time.monotonic()
        while time.monotonic() - began < SECONDS:
            collect()
        return (t_env - first) / (time.monotonic() - began)


def costs() -> None:
    """What each side spends on a step, and the bytes that pass between them."""
    from marl.core.clock import Clock

    seconds = dict.fromkeys(["actor", "collect", "update"], 0.0)
    sizes = {"up": 0, "weights": 0}

    def timed(name: str, call: Callable[[], Any]) -> Any:
        began = time.process_time()
        result = call()
        seconds[name] += time.process_time() - began
        return result

    with parts_of("env=skirmish n_actors=1 debug_actors=True") as parts:
        transport = parts.runner._crew.seats[0].transport
        call, clock = transport.call, Clock()

        def counted(message: bytes) -> bytes:
            reply = timed("actor", lambda: call(message))
            sizes["up"] += len(reply)
            sizes["weights"] = max(sizes["weights"], len(message))
            return reply

        def collect() -> None:
            collected = parts.runner.collect(parts.feed.demand(), clock.t_env)
            parts.feed.store(collected)
            clock.t_env += collected.steps

        while not clock.updates:
            collect()
            list(parts.feed.updates(clock))
        transport.call, first = counted, clock.t_env
        while clock.t_env - first < STEPS:
            timed("collect", collect)
            timed("update", lambda: list(parts.feed.updates(clock)))

    steps = clock.t_env - first
    seconds["receive"] = seconds.pop("collect") - seconds["actor"]
    micro = {name: 1e6 * total / steps for name, total in seconds.items()}
    print(f"An actor plays and packs a step in {micro['actor']:.0f} µs.")
    print(f"The learner unpacks and stores it, and packs weights, in {micro['receive']:.0f} µs.")
    print(f"The learner's updates take {micro['update']:.0f} µs a step.")
    print(f"A step is {sizes['up'] / steps:,.0f} bytes, and the weights {sizes['weights']:,}.")


if __name__ == "__main__":
    one, eight = steps_a_second(1), steps_a_second(8)
    print(f"1 actor: {one:.0f} steps/s. 8 actors: {eight:.0f} steps/s, {eight / one:.2f} times.")
    costs()
