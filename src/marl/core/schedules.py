"""Values that change with the number of environment steps."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

Shape = Literal["linear", "exponential", "sinusoidal", "cosine"]
SHAPES: tuple[Shape, ...] = get_args(Shape)
SINUSOID_CYCLES = 5


@dataclass(frozen=True)
class Schedule:
    """Moves from ``start`` to ``finish`` over ``steps``, and stays there.

    With p = t / steps, the value is ``finish + (start - finish) * remaining``:

    - linear: remaining = 1 - p
    - exponential: remaining = (100^-p - 0.01) / 0.99, a decay that lands on 0 at p = 1
    - sinusoidal: remaining = (1 - p) cos²(5πp), five waves under the linear schedule
    - cosine: remaining = cos²(πp / 2)
    """

    start: float
    finish: float
    steps: float
    shape: Shape = "linear"

    def __call__(self, t: float) -> float:
        if t >= self.steps:
            return self.finish
        progress = max(t, 0) / self.steps
        if self.shape == "exponential":
            remaining = (100**-progress - 0.01) / 0.99
        elif self.shape == "sinusoidal":
            remaining = (1 - progress) * math.cos(SINUSOID_CYCLES * math.pi * progress) ** 2
        elif self.shape == "cosine":
            remaining = math.cos(math.pi * progress / 2) ** 2
        else:
            remaining = 1 - progress
        return self.finish + (self.start - self.finish) * remaining


def annealed(start: float, finish: float | None, progress: float) -> float:
    """``start`` at a progress of 0 and ``finish`` at 1. With no ``finish`` it stays."""
    return start if finish is None else start + (finish - start) * progress
