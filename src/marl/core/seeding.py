"""Independent random streams, all derived from a run's one seed."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """The numbers are part of what a seed means: add to them, never renumber."""

    WEIGHTS = 0
    TRAIN_ENV = 1
    TRAIN_ACTIONS = 2
    TEST_ENV = 3
    TEST_ACTIONS = 4
    SAMPLING = 5


def derive_seed(seed: int, *path: int) -> int:
    """A seed for the stream at ``path``. It fits 31 bits, as Unity's handshake needs."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0] >> 1)


def generator(seed: int, *path: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))


@dataclass
class EpisodeSeeds:
    """Hands out one seed per episode: episode n's depends on ``root`` and n alone."""

    root: int
    count: int = 0

    def take(self, n: int) -> np.ndarray:
        """The next ``n`` seeds, int64."""
        start, self.count = self.count, self.count + n
        return np.array([derive_seed(self.root, i) for i in range(start, self.count)], np.int64)
