"""Cutting a batch into shares of episodes, which fit the cache and which cores take in turn.

The cuts depend on the batch alone, so gradients are summed alike on any number of cores.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise
from operator import iadd
from typing import Any, TypeVar

import numpy as np

from marl.accel.cpu.spare_cores import together

T = TypeVar("T")

# Work is counted as rows times weights.
WORTH_SPLITTING = 30e6
WORK_OF_A_SHARE = 200e6  # with much more, its arrays would come anew from the system each time
FEWEST_SEQUENCES = 24  # in a share, or a recurrence would spend its time in reading weights
MOST_SHARES = 32  # each holds a whole gradient


def shares_of(shape: Sequence[int], n_weights: int) -> list[slice]:
    """For inputs of ``shape`` ``[B, T, A, ...]``."""
    n_episodes, work = shape[0], math.prod(shape[:3]) * n_weights
    if n_episodes < 2 or work < WORTH_SPLITTING:
        return [slice(None)]
    most = min(n_episodes, n_episodes * shape[2] // FEWEST_SEQUENCES, MOST_SHARES)
    count = 2 * max(int(min(work / WORK_OF_A_SHARE, most)) // 2, 1)
    return [slice(*ends) for ends in pairwise(n_episodes * i // count for i in range(count + 1))]


def size_of(weights: Sequence[np.ndarray]) -> int:
    return sum([weight.size for weight in weights])


def on_each(job: Callable[..., T], shares: Sequence[tuple[Any, ...]]) -> list[T]:
    """``job(*share)``."""
    return together(*[partial(job, *share) for share in shares])


def summed(by_share: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Into the first share's arrays."""
    return [reduce(iadd, own) for own in zip(*by_share, strict=True)]


def keep_freed_memory() -> None:
    """Or glibc would give a share's arrays back to the system, and fetch them again page by page.

    It keeps twice as much as the largest block that it has seen freed, up to blocks of 32 MiB.
    """
    np.empty(30_000_000, np.uint8)
