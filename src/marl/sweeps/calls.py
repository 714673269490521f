"""``marl.train``: one run in this process, or with ``seeds`` a trial for each."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, overload

from marl.checkpoints.checkpoint import find_step
from marl.checkpoints.policy import Policy
from marl.config.keywords import from_keywords
from marl.config.sources import Layer, from_assignments
from marl.core import held
from marl.core.clock import Clock
from marl.core.cores import given_cores
from marl.core.errors import CheckpointError, ConfigError, MarlError
from marl.experiment import calls
from marl.experiment.callbacks import Callback, Callbacks
from marl.experiment.handle import Run
from marl.sweeps.conduct import conduct, failures
from marl.sweeps.finished import Finished
from marl.sweeps.pool import LocalPool
from marl.sweeps.resources import visible_gpus
from marl.sweeps.seeds import plan_seeds
from marl.sweeps.summary import summary

_Path = str | os.PathLike[str]
_Hooks = Iterable[Callback | Callable[..., Any]]


@overload
def train(
    config: _Path | None = None,
    env: _Path | Callable[..., Any] | None = None,
    *,
    callbacks: _Hooks = (),
    seeds: None = None,
    **settings: Any,
) -> Run: ...


@overload
def train(
    config: _Path | None = None,
    env: _Path | Callable[..., Any] | None = None,
    *,
    callbacks: _Hooks = (),
    seeds: Iterable[int],
    **settings: Any,
) -> list[Run]: ...


def train(
    config: _Path | None = None,
    env: _Path | Callable[..., Any] | None = None,
    *,
    callbacks: _Hooks = (),
    seeds: Iterable[int] | None = None,
    **settings: Any,
) -> Run | list[Run]:
    """What ``marl with config=... env=... key=value`` does, with the same result.

    ``env`` is a name, a class, or a function that makes an environment. Other parts, such as
    ``mixer``, are names or classes. ``checkpoint_path`` resumes a run. ``seeds`` trains each of
    them in a process of its own, and returns their runs in that order.
    """
    chosen = {key: value for key, value in (("config", config), ("env", env)) if value is not None}
    hooks, given = Callbacks(callbacks), from_keywords(chosen | settings)
    if seeds is None:
        return calls.train_one(given, hooks)
    is_many = isinstance(seeds, Iterable) and not isinstance(seeds, str | bytes)
    return _train_seeds(given | from_keywords({"seeds": list(seeds) if is_many else seeds}), hooks)


def _train_seeds(given: Layer, hooks: Callbacks) -> list[Run]:
    planned = plan_seeds(given)
    for notice in planned.notices:
        print(notice, file=sys.stderr)
    parts = {key: entry for key, entry in given.items() if isinstance(entry.value, held.Held)}

    def open_pool(_: object) -> LocalPool:
        try:
            return LocalPool(given_cores(), visible_gpus(), partial(_train_trial, parts, hooks))
        except ConfigError as error:
            raise ConfigError(
                "With seeds, classes, functions and callbacks are sent to other processes, and "
                f"one of these can't be: {error.__cause__}."
            ) from error

    failed = conduct(planned.trials, open_pool)
    finished = {t.values["seed"]: Finished(t.folder) for t in planned.trials if t not in failed}
    if finished:
        print(f"\n{summary(finished)}")
    if failed:
        raise MarlError(f"{failures(failed)}The same call tries again those that failed.")
    for one in finished.values():
        held.remember(one.models, {key: entry.value for key, entry in parts.items()})
    return [_RunElsewhere(one) for one in finished.values()]


def _train_trial(parts: Layer, hooks: Callbacks, words: list[str]) -> int:
    """In a trial's process. Its file has only the names of ``parts``."""
    try:
        calls.train_one(from_assignments(words[1:]) | parts, hooks)
    except MarlError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


class _RunElsewhere(Run):
    """A run that another process trained. It has all but the learners."""

    def __init__(self, finished: Finished) -> None:
        super().__init__(Callbacks(()))
        self.id, self.models, self.config = finished.id, finished.models, finished.config
        self.curves, self.metrics, self.stopped = (
            finished.curves,
            finished.metrics,
            finished.stopped,
        )
        counts = (int(self.metrics[name]) for name in ("agent_steps", "episode", "updates"))
        self.clock = Clock(self.curves["updates"][-1][0], *counts)

    @cached_property
    def policy(self) -> Policy:
        if not self.config["save_model"]:
            raise CheckpointError("With seeds and save_model=False, no policy is kept.")
        last = find_step(self.models)
        return Policy(last.of(last.behaviours[0]) if last.behaviours else last)

    def __getattr__(self, name: str) -> Any:
        why = ": it stayed in the seed's own process" if name in ("learner", "learners") else ""
        raise AttributeError(f"This run has no '{name}'{why}.")
