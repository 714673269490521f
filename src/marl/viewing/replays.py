"""``save_replay=True``: test episodes as GIF files."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from marl.core.paths import shown
from marl.envs.contract import Environment, Rows
from marl.runners.base import Spectator
from marl.viewing.camera import Camera
from marl.viewing.recording import DEFAULT_FPS, Gif

logger = logging.getLogger(__name__)


class Replays(Spectator):
    """Writes ``<t_env>_<n>.gif`` for each test episode that the first slot plays to its end."""

    def __init__(self, folder: Path, say: Callable[[str], None] = logger.warning) -> None:
        self._folder, self._say = folder, say
        self._camera: Camera | None = None
        self._t_env: int | None = None  # of the test in progress
        self._recording: Gif | None = None
        self._n_written, self._has_spoken = 0, False

    @contextmanager
    def testing(self, env: Environment, t_env: int) -> Iterator[None]:
        self._camera = self._camera or Camera(env)
        self._camera.rewind()
        self._t_env, self._n_written = t_env, 0
        try:
            yield
        finally:
            self._t_env = None
            self._end_recording(keep=False)
        is_first, self._has_spoken = not self._has_spoken, True
        if is_first and self._n_written:
            self._say(f"Recording test episodes in {shown(self._folder)}")
        elif is_first:
            logger.warning(
                "save_replay records nothing as GIF: this environment draws no pictures. A Unity "
                "player sends none, but `marl watch` shows a checkpoint in the player's own window."
            )

    def see(self, env: Environment, rows: Rows) -> None:
        if self._camera is None:
            return
        if self._t_env is None:
            self._camera.rewind()  # training may share the tests' environment
            return
        frames, ended = self._camera.take(rows)
        for frame in frames:
            path = self._folder / f"{self._t_env}_{self._n_written}.gif"
            self._recording = self._recording or Gif(path, DEFAULT_FPS)
            self._recording.add(frame)
        if ended:
            self._end_recording(keep=True)

    def _end_recording(self, keep: bool) -> None:
        recording, self._recording = self._recording, None
        if recording:
            recording.close(keep)
            self._n_written += keep
