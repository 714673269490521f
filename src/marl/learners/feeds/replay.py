"""Off-policy training: store every episode, and sample at a set rate."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

import numpy as np
import torch

from marl.core.batch import EpisodeBatch
from marl.core.clock import Clock
from marl.core.collection import Collected, Demand
from marl.core.episode import Episode
from marl.core.errors import ConfigError, SettingError
from marl.core.memory import Need, describe_bytes, memory_limit
from marl.core.schedules import Schedule
from marl.core.settings import setting
from marl.core.stateful import State
from marl.data.buffer import ReplayBuffer
from marl.data.priorities import Priorities
from marl.data.successes import Successes
from marl.learners.base import UpdateResult
from marl.learners.feeds.base import Feed, FeedContext
from marl.learners.recordings import Recordings

EPISODES_BEFORE_ESTIMATE = 8
PEAK_FACTOR = 2.25  # growing and resuming each hold two copies for a moment
_OF_A_DRAW = {"log_probs", "unsquashed_actions"}


@dataclass(frozen=True)
class ReplaySettings:
    batch_size: int = setting(32, "Episodes, or windows, in each update.", at_least=1)
    buffer_size: int | None = setting(5000, "The most episodes to keep.", at_least=1)
    buffer_steps: int | None = setting(None, "The most steps to keep.", at_least=1)
    buffer_cpu_only: bool = setting(True, "Keep the buffer in main memory when training on a GPU.")
    updates_per_episode: float = setting(
        1.0, "Updates for each collected episode, however many play at once.", at_least=0
    )
    updates_per_step: float | None = setting(
        None,
        "Updates for each collected step; takes the place of the above.",
        at_least=0,
        yields_to="updates_per_episode",
    )
    window: int | None = setting(
        None, "Train on stretches of this many steps, not whole episodes.", at_least=1
    )
    burn_in: int = setting(10, "Steps before a window that warm the memory up.", at_least=0)
    prefill_steps: int = setting(0, "Steps of random play before the first update.", at_least=0)
    prioritised_replay: bool = setting(False, "Sample by TD error, with importance weights.")
    priority_alpha: float = setting(0.6, "How strongly priorities count.", at_least=0, at_most=1)
    priority_beta: float = setting(
        0.4, "The importance weights' first exponent.", at_least=0, at_most=1
    )
    priority_beta_anneal_time: int = setting(200_000, "Steps until it reaches 1.", at_least=0)
    success_share: float = setting(
        0.0,
        "The share of each batch drawn from the steps before a rare reward.",
        at_least=0,
        below=1,
    )
    demo_fill_buffer: bool | None = setting(
        None, "Start the buffer with the episodes of `demo_path`; by default, if they suit it."
    )

    def __post_init__(self) -> None:
        if self.buffer_size is None and self.buffer_steps is None:
            raise SettingError("buffer_size", "set it or buffer_steps, or the buffer has no limit.")
        limits = {
            "buffer_steps": self.buffer_steps,
            "buffer_size": not self.window and self.buffer_size,
        }
        for name, limit in limits.items():
            if limit and self.batch_size > limit:
                problem = f"batch_size ({self.batch_size}) can't be above {name} ({limit})."
                raise SettingError("batch_size", problem, also=[name])


class ReplayFeed(Feed):
    Settings: type = ReplaySettings

    def __init__(self, settings: ReplaySettings, context: FeedContext) -> None:
        self.settings, self.learner, self.device = settings, context.learner, context.device
        self._context, layout = context, context.layout
        self.buffer = ReplayBuffer(
            layout.scheme,
            layout.groups,
            settings.buffer_size,
            preprocess=layout.preprocess,
            device="cpu" if settings.buffer_cpu_only else context.device,
            buffer_steps=settings.buffer_steps,
            window=settings.window,
            burn_in=settings.burn_in if self.learner.mac.has_memory else 0,
            rng=context.rng,
            expected_steps=int(min(settings.buffer_steps or 0, context.t_max)),
        )
        self.priorities = (
            Priorities(settings.priority_alpha) if settings.prioritised_replay else None
        )
        self.successes = Successes(settings.window) if settings.success_share else None
        self._beta = Schedule(settings.priority_beta, 1.0, settings.priority_beta_anneal_time)
        self._due = 0.0
        self._stored_steps = 0
        self._prepared = False
        self._checked_at_bytes = 0
        self._begun = self._has_recordings = False

    def demand(self) -> Demand:
        return Demand(episodes=1, random=self.prefill() is not None)

    def prefill(self) -> tuple[int, int] | None:
        wanted = self.settings.prefill_steps
        return (self._stored_steps, wanted) if self._stored_steps < wanted else None

    def needs(self, episode_steps: int) -> list[Need]:
        settings, buffer = self.settings, self.buffer
        stored = self._most_steps(episode_steps)
        size = PEAK_FACTOR * stored * (1 + 1 / max(episode_steps, 1)) * buffer.layout.row_bytes
        item = min(episode_steps, settings.window + buffer.burn_in if settings.window else inf)
        sampled = min(settings.batch_size * item, stored * (2 if settings.window else 1))
        remedy = f"Lower batch_size, or {'lower' if settings.window else 'set'} window."
        return [
            Need(size, f"a buffer of {stored:,} steps as it grows", self._remedy, buffer.device),
            Need(self._context.update_bytes(sampled), "each batch", remedy, self.device),
        ]

    def store(self, collected: Collected) -> list[str]:
        settings, notes = self.settings, self._begin()
        self.learner.observe(collected.episodes)
        for episode in collected.episodes:
            self._insert(episode)
            self._stored_steps += len(episode)
            if self._ready():
                per_step = settings.updates_per_step
                self._due += (
                    settings.updates_per_episode if per_step is None else per_step * len(episode)
                )
        if self.priorities:
            self.priorities.follow(self.buffer.items)
        return notes + self._check_memory()

    def updates(self, clock: Clock) -> Iterator[UpdateResult]:
        if notes := self._begin():
            yield UpdateResult({}, notes=notes)
        if not self._prepared and self._ready():
            # A resumed run that lost its buffer fills it again, but its critic is trained.
            if not clock.updates:
                yield from self.learner.prepare(self._uniform)
            self._prepared = True
        while self._due > 1 - 1e-9 and self._ready():
            items, batch = self._draw(clock)
            result = self.learner.learn(batch, clock)
            if self.priorities and result.priorities is not None:
                self.priorities.update(items, result.priorities.cpu().numpy())
            if result.clear_buffer:
                self.buffer.clear()
            self._due -= 1
            clock.updates += 1
            yield result

    def metrics(self) -> dict[str, float]:
        metrics = {"buffer_fill": self.buffer.fill}
        if self.priorities and len(values := self.priorities.values()):
            metrics |= {"priority_mean": values.mean(), "priority_variance": values.var()}
        return metrics

    def state_dict(self) -> State:
        return {
            "buffer": self.buffer.state_dict(),
            "priorities": self.priorities and self.priorities.state_dict(),
            "successes": self.successes and self.successes.state_dict(),
            "window": self.settings.window,
            "due": self._due,
            "stored_steps": self._stored_steps,
            "prepared": self._prepared,
        } | ({"has_recordings": True} if self._has_recordings else {})

    def load_state_dict(self, state: State) -> None:
        self.buffer.load_state_dict(state["buffer"])
        if self.priorities:
            if state["priorities"] and state["window"] == self.settings.window:
                self.priorities.load_state_dict(state["priorities"])
            self.priorities.follow(self.buffer.items)
        if self.successes and state.get("successes") and state["window"] == self.settings.window:
            self.successes.load_state_dict(state["successes"])
        self._due, self._stored_steps = state["due"], state["stored_steps"]
        self._prepared = state["prepared"]
        self._has_recordings = state.get("has_recordings", False)

    def _insert(self, episode: Episode) -> None:
        first_item = self.buffer.items.stop
        self.buffer.insert(episode)
        if self.successes:
            self.successes.note(episode, first_item)

    def _begin(self) -> list[str]:
        """Not on being built, as a run that only evaluates must not open recordings."""
        if self._begun:
            return []
        asked, left_out = self.settings.demo_fill_buffer, list[str]()

        def keep(recordings: Recordings) -> str | None:
            if self._has_recordings:
                return "the buffer has had them"
            if not (why := self._why_unfit(recordings)):
                return self._fill(recordings.episodes)
            if asked:
                raise SettingError("demo_fill_buffer", f"recordings can't be replayed: {why}.")
            left_out.append(f"The recordings stay out of the buffer: {why}.")
            return None

        notes = self.learner.open_recordings(None if asked is False else keep)
        if asked and not self._has_recordings:
            raise SettingError("demo_fill_buffer", "it needs recordings: set demo_path.")
        self._begun = True
        return notes + left_out

    def _why_unfit(self, recordings: Recordings) -> str | None:
        given = recordings.layout.fields.keys() | _OF_A_DRAW
        if lacking := sorted(self.buffer.layout.fields.keys() - given):
            return f"they lack this controller's {', '.join(lacking)}"
        if not self.settings.demo_fill_buffer and recordings.lack_teammates:
            return "they show an agent without its team (demo_fill_buffer=True overrules this)"
        return None

    def _fill(self, episodes: list[Episode]) -> str:
        """They count as neither prefill nor a reason to update, and are forgotten in their turn."""
        self.learner.observe(episodes)
        for episode in episodes:
            self._insert(_as_if_drawn(episode))
        if self.priorities:
            self.priorities.follow(self.buffer.items)
        self._has_recordings, count = True, self.buffer.episodes_in_buffer
        fit = f"the last {count:,}, as no more fit" if count < len(episodes) else "them"
        return f"the buffer starts with {fit}"

    def _most_steps(self, episode_steps: float) -> float:
        in_episodes = (self.settings.buffer_size or inf) * episode_steps
        return min(in_episodes, self.settings.buffer_steps or inf, self._context.t_max)

    @property
    def _remedy(self) -> str:
        by_steps = self.settings.buffer_steps
        return "Lower buffer_steps." if by_steps else "Lower buffer_size, or set buffer_steps."

    def _ready(self) -> bool:
        return self.prefill() is None and self.buffer.can_sample(self.settings.batch_size)

    def _uniform(self) -> EpisodeBatch:
        return self.buffer.sample(self.settings.batch_size).to(self.device)

    def _draw(self, clock: Clock) -> tuple[np.ndarray, EpisodeBatch]:
        buffer, size, weights = self.buffer, self.settings.batch_size, None
        if self.priorities:
            items, weights = self.priorities.draw(size, self._beta(clock.t_env), buffer.rng)
        else:
            items = buffer.draw(size)
        if self.successes:
            count = round(self.settings.success_share * len(items))
            chosen = self.successes.draw(count, buffer.items, buffer.rng)
            places = buffer.rng.choice(len(items), len(chosen), replace=False)
            items[places] = chosen
            if weights is not None:  # they are meant to count for more than their share
                weights[places] = weights.mean()
        batch = buffer.gather(items)
        batch.weights = None if weights is None else torch.from_numpy(weights)
        return items, batch if self.device.type == "cpu" else batch.to(self.device)

    def _check_memory(self) -> list[str]:
        """Estimate the full size early, and again as the buffer doubles: episodes may lengthen."""
        buffer, is_first = self.buffer, not self._checked_at_bytes
        too_early = buffer.episodes_in_buffer < EPISODES_BEFORE_ESTIMATE and buffer.fill < 0.5
        if too_early or buffer.bytes_used < 2 * self._checked_at_bytes:
            return []
        self._checked_at_bytes = buffer.bytes_used
        most = self._most_steps(buffer.steps_in_buffer / buffer.episodes_in_buffer)
        full, limit = buffer.bytes_used * most / buffer.steps_in_buffer, memory_limit(buffer.device)
        words = f"At the present episode length the buffer will take {describe_bytes(full)}"
        if PEAK_FACTOR * full > limit:
            raise ConfigError(
                f"{words}, and {describe_bytes(PEAK_FACTOR * full)} while it grows, but there is "
                f"only {describe_bytes(limit)} of memory. {self._remedy}"
            )
        buffer.expect(most)
        return [f"{words}."] if is_first else []


def _as_if_drawn(episode: Episode) -> Episode:
    """With the fields that a stochastic controller stores, for a policy that was certain."""
    rows = episode.rows
    unsquashed = np.arctanh(rows["continuous_actions"].clip(-0.999, 0.999))
    certain = np.zeros(rows["acts"].shape, np.float32)
    return Episode(rows | {"log_probs": certain, "unsquashed_actions": unsquashed})
