"""JAX's random numbers in compiled code: Threefry-2x32 with 20 rounds (Salmon et al., 2011).

A key is a pair of 32-bit words, held here in wider integers.
"""

import numpy as np

from marl.core.compiled import compiled

Key = tuple[int | np.int64, int | np.int64]
_WORD = 0xFFFFFFFF
_ROTATIONS = np.array([[13, 15, 26, 6], [17, 29, 16, 24]])


@compiled()
def child(key: Key, index: int) -> Key:
    """``jax.random.split(key, n)[index]``, which is also ``fold_in(key, index)``."""
    schedule = key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA
    left, right = key[0], (index + key[1]) & _WORD
    for group in range(5):
        for turn in range(4):
            bits = _ROTATIONS[group % 2, turn]
            left = (left + right) & _WORD
            right = ((right << bits | right >> (32 - bits)) & _WORD) ^ left
        left = (left + schedule[(group + 1) % 3]) & _WORD
        right = (right + schedule[(group + 2) % 3] + group + 1) & _WORD
    return left, right


@compiled()
def uniform(key: Key) -> float:
    """``jax.random.uniform(key)``."""
    left, right = child(key, 0)
    return ((left ^ right) >> 9) / 2**23


@compiled()
def choice(key: Key, allowed: np.ndarray) -> int:
    """``jax.random.choice`` among the indices that are ``allowed``, each as likely."""
    skip = int(np.ceil(allowed.sum() * (1 - uniform(key))))
    for index in range(len(allowed)):
        skip -= allowed[index]
        if skip <= 0:
            return index
    return 0
