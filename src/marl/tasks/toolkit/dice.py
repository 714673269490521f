"""Random numbers for compiled code: one SplitMix64 stream per slot.

``dice`` is ``[S]`` int64. Writing a seed to ``dice[slot]`` starts that slot's stream, and saving
the array saves every stream. numba's own generator is one per thread and can't be saved.
"""

import numpy as np

from marl.core.compiled import compiled


@compiled()
def uniform(dice: np.ndarray, slot: int) -> float:
    """A number in [0, 1)."""
    bits = np.uint64(dice[slot]) + np.uint64(0x9E3779B97F4A7C15)
    dice[slot] = np.int64(bits)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float(bits >> np.uint64(11)) * 2.0**-53


@compiled()
def centred(dice: np.ndarray, slot: int) -> float:
    """A number in [-1, 1)."""
    return 2.0 * uniform(dice, slot) - 1.0


@compiled()
def below(dice: np.ndarray, slot: int, limit: int) -> int:
    """A whole number in [0, limit)."""
    return int(uniform(dice, slot) * limit)
