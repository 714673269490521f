"""The replay buffer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from marl.core.batch import EpisodeBatch
from marl.core.episode import Episode
from marl.core.scheme import Layout, Preprocess, Scheme
from marl.core.stateful import State
from marl.data.index import EpisodeIndex
from marl.data.ring import Ring


class ReplayBuffer:
    """The latest episodes, stored unpadded in compact types, and padded when sampled.

    It holds at most ``buffer_size`` episodes and ``buffer_steps`` steps; None is no limit. What is
    sampled is an *item*: a whole episode, or with ``window`` one of the consecutive stretches of
    that many steps into which each episode is cut (1 gives single steps). Every step is thus
    equally likely to be trained on. A window comes with up to ``burn_in`` steps before it.
    """

    def __init__(
        self,
        scheme: Scheme,
        groups: Mapping[str, int],
        buffer_size: int | None,
        *,
        preprocess: Preprocess | None = None,
        device: torch.device | str = "cpu",
        buffer_steps: int | None = None,
        window: int | None = None,
        burn_in: int = 0,
        rng: np.random.Generator | None = None,
        expected_steps: int = 0,
    ) -> None:
        """``expected_steps`` is how many it will hold in the end, if that is known."""
        self.layout = Layout(scheme, groups, preprocess)
        self.buffer_size, self.buffer_steps = buffer_size, buffer_steps
        self.window, self.burn_in = window, burn_in
        self.device = torch.device(device)
        self.rng = rng or np.random.default_rng()
        fields = self.layout.fields.items()
        self._rows = Ring({name: f for name, f in fields if not f.episode_const}, device)
        self._constants = Ring({name: f for name, f in fields if f.episode_const}, device)
        self._index = EpisodeIndex()
        self._overflowed = False
        self.expect(expected_steps)

    def expect(self, steps: float) -> None:
        """Say how many it will hold in the end, so that it is not copied as often on the way."""
        self._rows.expected = int(1.05 * steps)  # an episode has a row more than it has steps

    @property
    def episodes_in_buffer(self) -> int:
        return len(self._index)

    @property
    def steps_in_buffer(self) -> int:
        return len(self._index.rows) - len(self._index)

    @property
    def items(self) -> range:
        """The numbers of the items that can be sampled. An item keeps its number for life."""
        return self._index.items

    @property
    def fill(self) -> float:
        """The share in use of whichever limit is nearer."""
        return max(
            self.episodes_in_buffer / (self.buffer_size or np.inf),
            self.steps_in_buffer / (self.buffer_steps or np.inf),
        )

    @property
    def bytes_used(self) -> int:
        constants = len(self._index) * self._constants.row_bytes
        return len(self._index.rows) * self._rows.row_bytes + constants

    def insert(self, episode: Episode) -> None:
        """Add an episode, and forget the oldest ones until it fits."""
        self._make_room(steps := len(episode))
        self._rows.append(episode.rows, steps + 1)
        self._constants.append({k: np.asarray(v)[None] for k, v in episode.constants.items()}, 1)
        self._index.append(steps + 1, self._n_items(steps))

    def insert_episode_batch(self, batch: EpisodeBatch) -> None:
        for episode in batch.episodes():
            self.insert(episode)

    def can_sample(self, batch_size: int) -> bool:
        """True once there are enough items, or the buffer is full of fewer, long ones."""
        return len(self.items) >= batch_size or self._overflowed

    def sample(self, batch_size: int) -> EpisodeBatch:
        """Items drawn uniformly, without repeats, and padded to the longest of them."""
        return self.gather(self.draw(batch_size))

    def draw(self, batch_size: int) -> np.ndarray:
        """The numbers of such items."""
        if not self.can_sample(batch_size):
            raise ValueError(f"Can't sample {batch_size} items from {len(self.items)}.")
        count = len(self.items)
        return self.items.start + self.rng.choice(count, min(batch_size, count), replace=False)

    def gather(self, items: np.ndarray) -> EpisodeBatch:
        """The batch of the given items."""
        episode, first_row, length, position = self._index.locate(items)
        burn_in = None
        if self.window:
            start = position * self.window
            warm_up = np.minimum(start, self.burn_in)
            first_row = first_row + start - warm_up
            length = warm_up + np.minimum(length - start, self.window)
            burn_in = torch.from_numpy(warm_up).to(self.device) if self.burn_in else None
        offsets = np.arange(length.max() + 1)
        filled = offsets <= length[:, None]
        data = self._rows.gather(first_row[:, None] + offsets, filled)
        data |= self._constants.gather(episode)
        data["filled"] = torch.from_numpy(filled[..., None]).to(self.device)
        return EpisodeBatch.of(self.layout, data, burn_in=burn_in)

    def clear(self) -> None:
        while len(self._index):
            self._drop_oldest()
        self._overflowed = False

    def state_dict(self) -> State:
        return {
            "rows": self._rows.state_dict(),
            "constants": self._constants.state_dict(),
            "index": self._index.state_dict(),
            "overflowed": self._overflowed,
            "rng": self.rng.bit_generator.state,
        }

    def load_state_dict(self, state: State) -> None:
        """The limits and the window may differ from those of the buffer that was saved."""
        self._rows.load_state_dict(state["rows"])
        self._constants.load_state_dict(state["constants"])
        self._index.load_state_dict(state["index"])
        self._index.recount_items(self._n_items(self._index.lengths()))
        self._overflowed = state["overflowed"]
        self.rng.bit_generator.state = state["rng"]

    def _n_items(self, length: Any) -> Any:
        return -(-length // self.window) if self.window else 0 * length + 1  # int or array

    def _make_room(self, steps: int) -> None:
        while len(self._index) and (
            self.episodes_in_buffer >= (self.buffer_size or np.inf)
            or self.steps_in_buffer + steps > (self.buffer_steps or np.inf)
        ):
            self._drop_oldest()
            self._overflowed = True

    def _drop_oldest(self) -> None:
        self._index.drop_oldest()
        self._rows.start = self._index.rows.start
        self._constants.start = self._index.first_episode
