"""How many numbers a simple space takes, found without building anything of that size."""

from collections.abc import Mapping
from math import prod

from gymnasium import spaces

from marl.core.errors import EnvError

# At this width, a layer of 64 units takes 17 GB with its gradient and Adam's two moments.
MAX_WIDTH = 2**24
MAX_IMAGE_NUMBERS = 2**26


def width(space: spaces.Space) -> int:
    """Its numbers, with discrete values as one-hot."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return int(space.nvec.sum(dtype=float))  # its own type could overflow
    return prod(map(int, space.shape or ()))


def require_at_most(limit: int, widths: Mapping[str, int], advice: str) -> None:
    """``widths`` has the parts that are joined into one array, by what a message calls them."""
    if (total := sum(widths.values())) > limit:
        largest = max(widths, key=widths.__getitem__)
        share = "" if total == widths[largest] else f", and {total:,} with the other parts"
        raise EnvError(
            f"The {largest} takes {widths[largest]:,} numbers{share}. "
            f"That is too large to learn on: the most is {limit:,}. {advice}"
        )
