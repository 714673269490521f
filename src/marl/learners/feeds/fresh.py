"""On-policy training: gather a rollout, update on it once, and drop it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from math import inf

import numpy as np
import torch

from marl.controllers.base import START_PREFIX
from marl.core.batch import EpisodeBatch
from marl.core.clock import Clock
from marl.core.collection import Collected, Demand
from marl.core.episode import Episode
from marl.core.memory import Need
from marl.core.scheme import FieldSpec
from marl.core.settings import setting
from marl.core.stateful import State
from marl.learners.base import UpdateResult
from marl.learners.feeds.base import Feed, FeedContext


@dataclass(frozen=True)
class RolloutSettings:
    batch_size: int = setting(10, "Episodes that end between on-policy updates.", at_least=1)
    rollout_steps: int | None = setting(
        None,
        "Update after this many steps instead, wherever the episodes stand.",
        at_least=1,
        yields_to="batch_size",
    )
    fragment_steps: int | None = setting(
        None, "Cut a rollout's episodes into fragments of at most this many steps.", at_least=1
    )


class FreshFeed(Feed):
    """Open episodes are cut at each update, so that no step is trained on by a later policy.

    Many copies can overshoot the rollout's size in one step. The surplus counts towards the next
    update, or splits this one, so that the rate of updates does not depend on their number.

    The batch holds, for each fragment, the controller's memory at its start, its ``slot``, and
    whether it ``continues`` that slot's last fragment, in this batch or the one before.
    """

    Settings: type = RolloutSettings

    def __init__(self, settings: RolloutSettings, context: FeedContext) -> None:
        self.settings, self.learner, self.device = settings, context.learner, context.device
        self._context = context
        blank = {name: x[0] for name, x in self.learner.mac.initial_state(1).items()}
        self._blank = {name: x.numpy() for name, x in blank.items()}
        constants = {START_PREFIX + name: x for name, x in blank.items()}
        constants |= {"slot": torch.tensor(0), "continues": torch.tensor(False)}
        self._layout = context.layout.extended(
            {
                name: FieldSpec(vshape=tuple(x.shape), dtype=x.dtype, episode_const=True)
                for name, x in constants.items()
            }
        )
        self._quota = settings.rollout_steps or settings.batch_size
        self._count = 0  # steps, or ended episodes, towards the quota
        self._gathered: list[Episode] = []
        self._ready: list[list[Episode]] = []

    def demand(self) -> Demand:
        missing = self._quota - self._count
        episodes, steps = (inf, missing) if self.settings.rollout_steps else (missing, inf)
        return Demand(episodes, steps, cut=True, fragment=self.settings.fragment_steps)

    def needs(self, episode_steps: int) -> list[Need]:
        steps: float = self.settings.rollout_steps or self.settings.batch_size * episode_steps
        steps = min(steps, self._context.t_max)
        remedy = "Lower rollout_steps." if self.settings.rollout_steps else "Set rollout_steps."
        size = self._context.update_bytes(steps)
        return [Need(size, f"a rollout of {steps:,} steps", remedy, self.device)]

    def store(self, collected: Collected) -> list[str]:
        self._gathered += collected.episodes
        new = collected.steps if self.settings.rollout_steps else len(collected.summaries)
        n_due, self._count = divmod(self._count + new, self._quota)
        if n_due and self._gathered:
            shares = np.array_split(np.arange(len(self._gathered)), min(n_due, len(self._gathered)))
            self._ready += [[self._gathered[i] for i in share] for share in shares]
            self._gathered = []
        return []

    def updates(self, clock: Clock) -> Iterator[UpdateResult]:
        if notes := self.learner.open_recordings():
            yield UpdateResult({}, notes=notes)
        while self._ready:
            episodes = [replace(e, constants=self._constants(e)) for e in self._ready.pop(0)]
            batch = EpisodeBatch.from_episodes(self._layout, episodes).to(self.device)
            result = self.learner.learn(batch, clock)
            # Only now: the policy must see its observations scaled as they were when it acted.
            self.learner.observe(episodes)
            clock.updates += 1
            yield result

    def state_dict(self) -> State:
        groups = [[asdict(e) for e in group] for group in (self._gathered, *self._ready)]
        return {"groups": groups, "count": self._count}

    def load_state_dict(self, state: State) -> None:
        self._gathered, *self._ready = [[Episode(**e) for e in group] for group in state["groups"]]
        self._count = min(state["count"], self._quota - 1)

    def _constants(self, episode: Episode) -> dict[str, np.ndarray]:
        memory = episode.start_state or self._blank
        return {START_PREFIX + name: array for name, array in memory.items()} | {
            "slot": np.array(episode.slot),
            "continues": np.array(episode.start_state is not None),
        }
