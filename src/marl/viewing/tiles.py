"""The live view's picture. As a program, a window that draws it from a built-in task's arrays."""

import json
import math
import sys
from typing import cast

import numpy as np
import psutil

from marl.config.reader import Reader
from marl.config.run import EnvChoice
from marl.config.sources import from_values
from marl.envs.contract import EnvContext, Environment
from marl.envs.workers.supervision import Supervised
from marl.tasks.toolkit.arrays import ArrayEnvironment
from marl.viewing.window import as_rgb, run_window

MAX_TILES = 9
_LARGEST_SIDE, _GAP = 512, 4  # pixels


class Mosaic:
    """``n_tiles`` frames in a grid. Each is cut to the size of ``example``."""

    def __init__(self, n_tiles: int, example: np.ndarray) -> None:
        self.n_tiles = n_tiles
        self._stride = math.ceil(max(example.shape[:2]) / _LARGEST_SIDE)
        self._height, self._width = example[:: self._stride, :: self._stride].shape[:2]
        rows = math.isqrt(n_tiles)
        self._columns = math.ceil(n_tiles / rows)
        size = (rows * (self._height + _GAP) - _GAP, self._columns * (self._width + _GAP) - _GAP)
        self.pixels = np.zeros((*size, 3), np.uint8)

    def put(self, tile: int, frame: np.ndarray) -> None:
        row, column = divmod(tile, self._columns)
        frame = as_rgb(frame[:: self._stride, :: self._stride][: self._height, : self._width])
        corner = self.pixels[row * (self._height + _GAP) :, column * (self._width + _GAP) :]
        corner[: frame.shape[0], : frame.shape[1]] = frame


def pack_world(env: Environment) -> bytes:
    task = cast(ArrayEnvironment, env.inner if isinstance(env, Supervised) else env)
    return b"".join(array[:MAX_TILES].tobytes() for array in task.arrays)


class Replica:
    """Another instance of a run's task, which is never stepped, only drawn."""

    def __init__(self, env_values: str) -> None:
        """``env_values`` is the run's ``env`` and ``env_args``, as JSON."""
        entries = from_values(json.loads(env_values), "in the run", by_user=False)
        self._env = Reader(entries).read(EnvChoice).env.build(EnvContext(n_copies=MAX_TILES))

    def paint(self, world: bytes) -> np.ndarray:
        n_tiles, start = len(world) // sum(array[:1].nbytes for array in self._env.arrays), 0
        for array in self._env.arrays:
            shown = array[:n_tiles]
            shown.flat = np.frombuffer(world, shown.dtype, shown.size, start)
            start += shown.nbytes
        frames = [self._env.render(tile) for tile in range(n_tiles)]
        mosaic = Mosaic(n_tiles, frames[0])
        for tile, frame in enumerate(frames):
            mosaic.put(tile, frame)
        return mosaic.pixels


if __name__ == "__main__":
    replica, process = Replica(sys.argv[1]), psutil.Process()
    # Where cores are short, training comes first.
    process.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", min(process.nice() + 10, 19)))
    run_window(replica.paint, drop_frames=True)
