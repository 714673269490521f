"""What an actor is, wherever it runs: an environment, and an acting copy of the controller."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch

from marl.core import holdings
from marl.core.attributes import of_controller
from marl.core.backend import accelerate
from marl.core.collection import Collected, Demand
from marl.core.episode import Episode, EpisodeSummary
from marl.core.errors import EnvError
from marl.core.rewards import RewardSettings
from marl.core.seeding import EpisodeSeeds, Stream, derive_seed, generator
from marl.core.settings import Part
from marl.core.specs import EnvSpec
from marl.core.stateful import State
from marl.envs.contract import EnvContext
from marl.envs.factory import make_env
from marl.runners.base import RunnerContext
from marl.runners.rollout import Rollout
from marl.runners.watchdog import Watchdog

REPORT_SECONDS = 0.25
"""An actor reports this often, or after each step if those take longer: that is its heartbeat."""


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build an actor in another process."""

    index: int
    n_actors: int
    run: RunnerContext
    mac: Part[Any]
    spec: EnvSpec
    rewards: RewardSettings
    n_copies: int
    longest_episode: int | None = None


class ActorBody:
    """Its methods are the orders that an actor obeys. They take and give only plain state."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._plan, self._opened = blueprint, ExitStack()

    def build(self, life: int) -> None:
        """Each life has seeds of its own, so that no restart plays an episode again."""
        plan, run = self._plan, self._plan.run
        torch.set_num_threads(1)
        path = (run.t_env, plan.index, life)
        seed = derive_seed(run.seed, Stream.TRAIN_ENV, *path)
        logs = run.log_dir and Path(run.log_dir, f"actor-{plan.index}")
        context = EnvContext(plan.n_copies, seed, logs, run.load_policy)
        self._env = self._opened.enter_context(make_env(run.env, context))
        if self._env.spec != plan.spec:
            raise EnvError(f"The learner has {plan.spec}, but this actor has {self._env.spec}.")
        self._controller = plan.mac.build(plan.spec)
        holdings.move({"mac": self._controller}, "cpu")
        self._attributes = of_controller(self._controller)
        accelerate(self._controller, run.backend)
        watchdog = Watchdog(plan.spec.actions, plan.longest_episode)
        self._rollout = Rollout(self._env, self._controller, plan.rewards, watchdog=watchdog)
        self._seeds = EpisodeSeeds(seed)
        self._rng = generator(run.seed, Stream.TRAIN_ACTIONS, *path)
        self._parameters: Mapping[str, float] = {}

    def sync(self, weights: State, attributes: State, parameters: Mapping[str, float]) -> None:
        self._controller.load_state_dict(weights)
        self._attributes.follow(attributes)
        if parameters != self._parameters:
            self._parameters = parameters
            self._env.set_parameters(parameters)

    def play(self, demand: list[Any], t_env: int) -> tuple[State, float]:
        """Play until ``demand`` is met or a report is due; or, if it says ``cut``, only cut.

        Returns what was collected, and the seconds that it took.
        """
        began, wanted, collected = time.monotonic(), Demand(*demand), Collected()
        if not self._rollout.started:
            self._env.set_testing(False)
            self._rollout.start(self._seeds)
        if wanted.cut:
            self._rollout.cut(collected)
        while not (wanted.cut or collected.meets(wanted)):
            self._rollout.pursue(wanted, t_env, self._rng, collected)
            if time.monotonic() - began > REPORT_SECONDS:
                break
        for episode in collected.episodes:  # numbered apart from the other actors' slots
            episode.slot = episode.slot * self._plan.n_actors + self._plan.index
        return _flatten(collected), time.monotonic() - began

    def close(self) -> None:
        self._opened.close()


def _flatten(collected: Collected) -> State:
    def values(item: Any) -> list[Any]:
        return [getattr(item, field.name) for field in fields(item)]

    return {
        **vars(collected),
        "episodes": [values(episode) for episode in collected.episodes],
        "summaries": [values(summary) for summary in collected.summaries],
    }


def unflatten(state: State) -> Collected:
    collected = Collected(**state)
    collected.episodes = [Episode(*values) for values in state["episodes"]]
    collected.summaries = [EpisodeSummary(*values) for values in state["summaries"]]
    return collected
