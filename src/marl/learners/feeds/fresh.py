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
from marl.core.scheme import FieldSpec
from marl.core.settings import setting
from marl.core.stateful import State
from marl.learners.base import UpdateResult
from marl.learners.feeds.base import Feed, FeedContext


@dataclass(frozen=True)
class RolloutSettings:
    batch_size: int = setting(10, "Episodes that end between on-policy updates.", at_least=1)
    rollout_steps: int | None = setting(
        None, "Update after this many steps instead, wherever the episodes stand.", at_least=1
    )


class FreshFeed(Feed):
    """Open episodes are cut at each update, so that no step is trained on by a later policy.

    The batch holds, for each fragment, the controller's memory at its start, its ``slot``, and
    whether it ``continues`` that slot's last fragment of the batch before.
    """

    _episodes: list[Episode]

    def __init__(self, settings: RolloutSettings, context: FeedContext) -> None:
        self.settings, self.learner, self.device = settings, context.learner, context.device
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
        self._start_rollout()

    def demand(self) -> Demand:
        if self.settings.rollout_steps:
            return Demand(inf, self.settings.rollout_steps - self._steps, cut=True)
        return Demand(self.settings.batch_size - self._ended, cut=True)

    def store(self, collected: Collected) -> list[str]:
        self._complete = collected.meets(self.demand())
        self._episodes += collected.episodes
        self._steps += collected.steps
        self._ended += len(collected.summaries)
        return []

    def updates(self, clock: Clock) -> Iterator[UpdateResult]:
        if not self._complete:
            return
        episodes = [replace(e, constants=self._constants(e)) for e in self._episodes]
        self._start_rollout()
        if episodes:
            batch = EpisodeBatch.from_episodes(self._layout, episodes).to(self.device)
            result = self.learner.update(batch, clock)
            clock.updates += 1
            yield result

    def state_dict(self) -> State:
        return {
            "episodes": [asdict(episode) for episode in self._episodes],
            "counts": [self._steps, self._ended, self._complete],
        }

    def load_state_dict(self, state: State) -> None:
        self._episodes = [Episode(**episode) for episode in state["episodes"]]
        self._steps, self._ended, self._complete = state["counts"]

    def _start_rollout(self) -> None:
        self._episodes = []
        self._steps = self._ended = 0
        self._complete = False

    def _constants(self, episode: Episode) -> dict[str, np.ndarray]:
        memory = episode.start_state or self._blank
        return {START_PREFIX + name: array for name, array in memory.items()} | {
            "slot": np.array(episode.slot),
            "continues": np.array(episode.start_state is not None),
        }
