"""Independent random streams, all derived from a run's one seed."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np


class Stream(IntEnum):
    """The numbers are part of what a seed means: add to them, never renumber."""

    WEIGHTS = 0
    TRAIN_ENV = 1
    TRAIN_ACTIONS = 2
    TEST_ENV = 3
    TEST_ACTIONS = 4
    SAMPLING = 5
    OTHER_TEAMS = 6
    EVALUATION = 7  # of a checkpoint: the episodes that made it the best must not judge it again
    BEHAVIOURS = 20
    PARAMETERS = 21


def derive_seed(seed: int, *path: int) -> int:
    """A seed for the stream at ``path``. It fits 31 bits, as Unity's handshake needs."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0] >> 1)


def generator(seed: int, *path: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))


_BLOCK = 256  # part of what a seed means, like the streams' numbers


@lru_cache(maxsize=64)
def _block_of_seeds(root: int, block: int) -> list[int]:
    """A SeedSequence for each episode would cost more than a compiled task's whole episode."""
    return (np.random.SeedSequence(root, spawn_key=(block,)).generate_state(_BLOCK) >> 1).tolist()


@dataclass
class EpisodeSeeds:
    """Hands out one seed per episode: episode n's depends on ``root`` and n alone."""

    root: int
    count: int = 0

    def take(self, n: int) -> np.ndarray:
        """The next ``n`` seeds: int64, of 31 bits each."""
        seeds: list[int] = []
        while len(seeds) < n:
            block, start = divmod(self.count + len(seeds), _BLOCK)
            seeds += _block_of_seeds(self.root, block)[start : start + n - len(seeds)]
        self.count += n
        return np.array(seeds, np.int64)
