"""``render=True``: the running copies, tiled in a window."""

import json
import logging
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from marl.config import Config
from marl.core.errors import EnvError
from marl.envs.contract import Environment, Rows
from marl.runners.base import Spectator
from marl.tasks.toolkit.arrays import ArrayEnvironment
from marl.viewing import tiles
from marl.viewing.tiles import MAX_TILES, Mosaic, pack_world
from marl.viewing.window import Window, pack_frame

logger = logging.getLogger(__name__)

FPS = 15
DRAWING_SHARE = 0.05  # of a run's time, for simulators that can be drawn only where they run


class LiveView(Spectator):
    """The run never waits for the window: while that is busy, no frame is made.

    A built-in task sends its few arrays, and the window's process draws them. Any other is
    drawn here, as many tiles per frame as ``DRAWING_SHARE`` allows.
    """

    def __init__(self, config: Config) -> None:
        self._title = f"marl: {config.settings.name} on {config.settings.task}"
        self._caption = f"{self._title}, training"
        self._sends_arrays = issubclass(config.settings.env.factory, ArrayEnvironment)
        values = json.dumps({key: config.values[key] for key in ("env", "env_args")})
        self.window = Window(tiles.__name__, values) if self._sends_arrays else Window()
        self._due = 0.0
        self._mosaic: Mosaic | None = None
        self._next_tile = 0
        self._outbox: queue.Queue[tuple[bytes, str] | None] = queue.Queue()
        self._sender = threading.Thread(target=self._send, daemon=True)
        self._sender.start()

    @contextmanager
    def testing(self, env: Environment, t_env: int) -> Iterator[None]:
        self._caption = f"{self._title}, testing at step {t_env:,}"
        try:
            yield
        finally:
            self._caption = f"{self._title}, training"

    def see(self, env: Environment, rows: Rows) -> None:
        now = time.monotonic()
        if now < self._due or not self._outbox.empty():
            return
        if not self.window.is_open:
            self._due = float("inf")
            return
        is_first = not self._due  # it pays for loading fonts and sprites, which is no guide
        try:
            payload = pack_world(env) if self._sends_arrays else self._draw(env)
        except EnvError as error:
            logger.warning("The live view is off. %s", error)
            self.window.close()
            return
        self._outbox.put((payload, self._caption))
        # Counting from when it was due keeps the rate, though calls come at odd times.
        rest = 0 if is_first else (time.monotonic() - now) / DRAWING_SHARE
        self._due = max(self._due + 1 / FPS, now + rest)

    def close(self) -> None:
        self.window.close()
        self._outbox.put(None)
        self._sender.join()

    def _draw(self, env: Environment) -> bytes:
        """Redraws the next few tiles; the first time, all of them."""
        n_tiles = min(env.n_slots, MAX_TILES)
        enough = time.monotonic() + DRAWING_SHARE / FPS / 2 if self._mosaic else float("inf")
        for _ in range(n_tiles):
            if (frame := env.render(self._next_tile)) is None:
                raise EnvError("This environment draws no pictures for it.")
            self._mosaic = self._mosaic or Mosaic(n_tiles, frame)
            self._mosaic.put(self._next_tile, frame)
            self._next_tile = (self._next_tile + 1) % self._mosaic.n_tiles
            if time.monotonic() > enough:
                break
        assert self._mosaic
        return pack_frame(self._mosaic.pixels)

    def _send(self) -> None:
        while message := self._outbox.get():
            self.window.send(*message)
