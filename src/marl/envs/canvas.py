"""Drawing a task's picture in the task's own coordinates."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

Point = Sequence[float] | np.ndarray
Colour = tuple[int, int, int]

PAPER: Colour = (246, 244, 238)
FAINT: Colour = (214, 210, 200)
INK: Colour = (44, 48, 56)
BLUE: Colour = (46, 110, 200)
RED: Colour = (208, 68, 56)
GREEN: Colour = (44, 150, 96)
AMBER: Colour = (236, 168, 48)

_PIXELS = 384  # along the longer side
_OVERSAMPLING = 2  # Pillow draws hard edges; shrinking the picture smooths them


class Canvas:
    """Shows x from 0 (left) to ``width``, and y from 0 (top) to ``height``."""

    def __init__(self, width: float, height: float) -> None:
        self._scale = _OVERSAMPLING * _PIXELS / max(width, height)
        step = 2 * _OVERSAMPLING  # video codecs want even sides
        across, down = (step * max(1, round(side * self._scale / step)) for side in (width, height))
        self._image = Image.new("RGB", (across, down), PAPER)
        self._draw = ImageDraw.Draw(self._image)

    def line(self, start: Point, end: Point, colour: Colour, thickness: int = 1) -> None:
        ends = [self._pixel(start), self._pixel(end)]
        self._draw.line(ends, colour, thickness * _OVERSAMPLING)

    def grid(self, columns: int, rows: int, spacing: float = 1.0) -> None:
        for x in np.arange(1, columns) * spacing:
            self.line((x, 0), (x, rows * spacing), FAINT)
        for y in np.arange(1, rows) * spacing:
            self.line((0, y), (columns * spacing, y), FAINT)

    def disc(self, centre: Point, radius: float, colour: Colour) -> None:
        self._draw.ellipse(self._around(centre, radius), colour)

    def square(self, centre: Point, half_side: float, colour: Colour) -> None:
        self._draw.rectangle(self._around(centre, half_side), colour)

    def label(self, centre: Point, text: str, height: float, colour: Colour = PAPER) -> None:
        size = max(1, round(height * self._scale))
        self._draw.text(self._pixel(centre), text, colour, anchor="mm", font_size=size)

    def pixels(self) -> np.ndarray:
        """``[height, width, 3]`` uint8."""
        return np.array(self._image.reduce(_OVERSAMPLING))

    def _pixel(self, point: Point) -> tuple[float, float]:
        return float(point[0]) * self._scale, float(point[1]) * self._scale

    def _around(self, centre: Point, radius: float) -> tuple[float, float, float, float]:
        (x, y), reach = self._pixel(centre), radius * self._scale
        return x - reach, y - reach, x + reach, y + reach
