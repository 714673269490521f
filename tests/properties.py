"""What the property tests of the parsers share."""

import copy
import os
import tracemalloc
from contextlib import contextmanager

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st


def seeded(n_examples):
    """The same examples every time. MARL_EXAMPLES=20 tries twenty times as many."""
    return settings(
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        max_examples=n_examples * int(os.environ.get("MARL_EXAMPLES", "1")),
    )


@contextmanager
def within(n_bytes):
    """Python and NumPy together may hold no more than this at once."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < n_bytes
    finally:
        tracemalloc.stop()


def damaged(draw, data):
    """``data`` with a few stretches replaced, cut or added; or cut short."""
    data, rng = bytearray(data), draw(st.randoms(use_true_random=True))  # spread out evenly
    if rng.random() < 0.15:
        return bytes(data[: rng.randrange(len(data) + 1)])
    for _ in range(draw(st.integers(1, 3))):
        at, length = rng.randrange(len(data) + 1), rng.choice([1, 1, 1, 4])
        data[at : at + length] = rng.randbytes(rng.choice([length] * 6 + [0, 2]))
    return bytes(data)


def places(tree):
    """Each (container, key) in nested dictionaries and lists."""
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def mutated(draw, tree, values):
    """A copy of ``tree`` with one entry removed, or replaced by one of ``values``."""
    tree, rng = copy.deepcopy(tree), draw(st.randoms(use_true_random=True))
    container, key = rng.choice(list(places(tree)))
    if rng.random() < 0.15:
        del container[key]
    else:
        container[key] = copy.deepcopy(rng.choice(values))
    return tree
