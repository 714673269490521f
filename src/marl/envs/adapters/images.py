"""Which ``Box`` spaces are images, and which of their axes are height and width.

A space does not say, so without ``env_args.image_layout`` it is a guess, which is printed.
"""

from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np
from gymnasium import spaces

from marl.core.words import counted
from marl.envs.once import warn_once

Layout = Literal["channels_last", "channels_first", "flat", "flat_stacks"]

# Below this height or width, a Box is guessed to be a table of features.
_SMALLEST_SIDE = 8
_SMALLEST_SIDE_WITHOUT_CHANNELS = 16


@dataclass(frozen=True)
class Image:
    """All axes but height and width become channels, in their order: stacked frames stay whole."""

    given: tuple[int, ...]  # the space's shape
    height_axis: int  # the width's is the next
    dtype: Literal["uint8", "float32"]

    @property
    def shape(self) -> tuple[int, ...]:
        axis = self.height_axis
        return (*self.given[axis : axis + 2], prod(self.given[:axis] + self.given[axis + 2 :]))

    def convert(self, value: np.ndarray) -> np.ndarray:
        """Height and width first, after any batch axes. The caller joins the others."""
        rank = len(self.given)
        if value.shape[-rank:] != self.given:
            raise ValueError(f"shape {value.shape} is not {self.given}")
        is_cast = self.dtype == "uint8" and value.dtype != np.uint8
        if is_cast and not ((value >= 0) & (value <= 255) & (value % 1 == 0)).all():
            warn_once(
                f"The image of shape {self.given} is declared as uint8, but its values are not "
                "whole numbers from 0 to 255, and are cut to fit. Declare its space as float32."
            )
        if not self.height_axis:
            return value
        height = self.height_axis - rank
        return np.moveaxis(value, (height, height + 1), (-rank, 1 - rank))


def as_image(space: spaces.Space, layout: Layout | None) -> Image | None:
    if not isinstance(space, spaces.Box) or (axis := _height_axis(space.shape, layout)) is None:
        return None
    # Networks scale bytes by 255, which would all but erase a grid of zeros and ones.
    is_bytes = space.dtype == np.uint8 and space.high.max() == 255
    return Image(space.shape, axis, "uint8" if is_bytes else "float32")


def has_a_layout(space: spaces.Space, layout: Layout | None) -> bool:
    """Whether ``layout`` has anything to say about ``space``."""
    if not isinstance(space, spaces.Box):
        return False
    return len(space.shape) > 2 or (len(space.shape) == 2 and layout == "flat")


def tell_guess(name: str, space: spaces.Space, image: Image | None) -> None:
    if image:
        height, width, channels = image.shape
        read = f"an image {height} high and {width} wide, with {counted(channels, 'channel')}"
    elif has_a_layout(space, None):
        read = "a flat vector"
    else:
        return
    choices = "channels_last, channels_first or flat" if has_a_layout(space, None) else "flat"
    warn_once(
        f"The {name}, of shape {space.shape}, is read as {read}. "
        f"To choose, set env_args.image_layout to {choices}."
    )


def _height_axis(shape: tuple[int, ...], layout: Layout | None) -> int | None:
    rank = len(shape)
    if rank < 2 or layout == "flat" or (layout == "flat_stacks" and rank > 3):
        return None
    if rank == 2:
        return 0 if min(shape) >= _SMALLEST_SIDE_WITHOUT_CHANNELS else None
    if layout in ("channels_last", "channels_first"):
        return rank - (3 if layout == "channels_last" else 2)
    a, b, c = shape[-3:]
    guesses = [rank - 2 if a != b and (b == c or a < c) else rank - 3]
    if rank > 3:
        guesses.append(0)  # frames stacked behind the channels
    return next((axis for axis in guesses if min(shape[axis : axis + 2]) >= _SMALLEST_SIDE), None)
