"""A run as Python sees it: in callbacks while it goes on, and as what ``marl.train`` returns."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl.checkpoints.checkpoint import Checkpoint, PartName
from marl.checkpoints.policy import Policy
from marl.core import held
from marl.core.clock import Clock
from marl.core.errors import MarlError
from marl.core.stateful import State
from marl.experiment.callbacks import Callbacks
from marl.experiment.folders import RunFolders
from marl.experiment.loop import Loop
from marl.learners.base import Learner


class Run:
    """It can stand for its model folder wherever a path is taken."""

    id: int  # Sacred's, as in `marl show`
    models: Path  # the folder of its checkpoints; with save_model=False it does not exist
    config: dict[str, Any]  # every key, as recorded
    metrics: dict[str, float]  # the latest value of each statistic
    curves: dict[str, list[tuple[int, float]]]  # every value of each, as (t_env, value)
    learner: Learner  # with several behaviours, the first's, as is ``policy``
    learners: dict[str, Learner]  # by behaviour
    clock: Clock

    def __init__(self, callbacks: Callbacks) -> None:
        self._callbacks = callbacks
        self._loop: Loop | None = None
        self.stopped = False  # by a callback, before t_max

    @property
    def t_env(self) -> int:
        return self.clock.t_env

    @property
    def policy(self) -> Policy:
        """The trained team. In a callback, a copy of the team as it is now."""
        return _policy_of(self._loop) if self._loop else self._final_policy

    def stop(self) -> None:
        """End at this step as at ``t_max``: with a test and a checkpoint, which can be resumed."""
        if not self._loop:
            raise MarlError("This run has ended already.")
        self._loop.ends_early = True
        self.stopped = not self.config["evaluate"] and self.t_env < self.config["t_max"]

    def __fspath__(self) -> str:
        return str(self.models)

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self.models.name} at step {self.t_env:,}>"

    @contextmanager
    def _following(self, record: Any, loop: Loop, folders: RunFolders) -> Iterator[None]:
        self.id, self.models = int(record._id), folders.models
        self.config = copy.deepcopy(loop.config.values)
        self.learners = {name: own.learner for name, own in loop.training.trainees.items()}
        self.learner = loop.training.lead.learner
        self.clock, self.metrics = loop.clock, loop.logger.latest
        self.curves, self._loop = loop.logger.curves, loop
        held.remember(self.models, _given(loop))
        loop.listener = lambda hook, *arguments: self._callbacks.call(hook, self, *arguments)
        try:
            loop.listener("on_start")
            yield
            if self.stopped:
                record.info = record.info | {"stopped_at": self.t_env}
            loop.listener("on_end")
            # Now, since building it borrows torch's generator, which another run may have later.
            self._final_policy = self.policy
        finally:
            self._loop = None  # which frees the buffer


@dataclass(frozen=True)
class _InMemory(Checkpoint):
    state: State

    def read(self, part: PartName) -> State:
        return self.state


def _policy_of(loop: Loop) -> Policy:
    """Built as from a checkpoint, so that it shares nothing with the learner."""
    lead = loop.training.lead
    config, weights = lead.config.values | _given(loop), {"mac": lead.learner.mac.state_dict()}
    spec, t_env = lead.learner.spec, lead.clock.t_env
    return Policy(_InMemory(Path(), t_env, None, config, spec, copy.deepcopy(weights)))


def _given(loop: Loop) -> dict[str, held.Held]:
    """The classes and functions that the record only names."""
    values = {key: entry.value for key, entry in loop.config.entries.items()}
    return {key: value for key, value in values.items() if isinstance(value, held.Held)}
