"""The value of an environment parameter, where it is more than a number."""

from typing import Literal, NamedTuple

import numpy as np


class Sampler(NamedTuple):
    kind: Literal["uniform", "gaussian", "ranges"]
    numbers: tuple[float, ...]  # the ends of each range in turn; or the mean and the deviation
    seed: int | None = None

    @property
    def ranges(self) -> list[tuple[float, float]]:
        return list(zip(self.numbers[::2], self.numbers[1::2], strict=True))

    def draw(self, rng: np.random.Generator) -> float:
        """A range is chosen in proportion to its width."""
        if self.kind == "gaussian":
            return float(rng.normal(self.numbers[0], self.numbers[1]))
        widths = np.diff(self.ranges)[:, 0]
        chosen = rng.choice(len(widths), p=widths / widths.sum() if widths.any() else None)
        return float(rng.uniform(*self.ranges[chosen]))


class Value(float):
    """Any environment can take it for a number. Unity draws its own, and can be reset."""

    sampler: Sampler | None  # from which the number was drawn
    resets: int  # how often the parameter's lessons have asked for one

    def __new__(cls, number: float, sampler: Sampler | None = None, resets: int = 0) -> "Value":
        value = super().__new__(cls, number)
        value.sampler, value.resets = sampler, resets
        return value

    @staticmethod
    def of(number: float) -> "Value":
        return number if isinstance(number, Value) else Value(number)

    def __eq__(self, other: object) -> bool:
        """Runners pass on only what has changed, and a reset is a change."""
        same = isinstance(other, int | float) and float(self) == float(other)
        return same and vars(self) == vars(Value.of(other))  # type: ignore[arg-type]

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = float.__hash__
