"""A window in a process of its own, so that no toolkit meets a simulator's or stalls a run.

What it shows reaches it on its standard input as raw bytes. It quits when that ends, and so never
outlives the process that opened it.
"""

import os
import queue
import signal
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from marl.core.errors import MarlError
from marl.core.optional import require

_PAIR = struct.Struct("<2I")
_READY = b"ready"
_SMALLEST_SIDE = 384  # smaller frames are enlarged


class NoDisplayError(MarlError):
    """No window can be opened here."""


class Window:
    """``module`` must call ``run_window``. By default it is this one, which takes frames."""

    def __init__(self, module: str = __name__, *arguments: str) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        require("pygame", "watch")
        # -P: a file in the working directory must not shadow a module.
        command = [sys.executable, "-P", "-m", module, *arguments]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self._pipe = self.process.stdin
        with self.process.stdout as answers:
            ready = any(line.strip() == _READY for line in answers)
        if not ready:
            self.close()
            raise NoDisplayError("There is no display to open a window on.")

    @property
    def is_open(self) -> bool:
        return self.process.poll() is None

    def send(self, payload: bytes, caption: str) -> None:
        """Waits until the window takes it. Does nothing once the user has closed the window."""
        text = caption.encode(errors="replace")
        with suppress(OSError, ValueError):
            self._pipe.write(_PAIR.pack(len(text), len(payload)) + text)
            self._pipe.write(payload)
            self._pipe.flush()

    def close(self) -> None:
        self.process.kill()  # first, to free a thread that waits in ``send``
        self.process.wait()
        with suppress(OSError):
            self._pipe.close()


def as_rgb(frame: np.ndarray) -> np.ndarray:
    """``[height, width, 3]`` uint8, from grey or RGBA too."""
    planes = np.atleast_3d(frame).astype(np.uint8, copy=False)
    return planes[..., :3] if planes.shape[2] >= 3 else planes[..., :1].repeat(3, 2)


def pack_frame(frame: np.ndarray) -> bytes:
    return _PAIR.pack(*frame.shape[:2]) + as_rgb(frame).tobytes()


def unpack_frame(payload: bytes) -> np.ndarray:
    pixels = np.frombuffer(payload, np.uint8, offset=_PAIR.size)
    return pixels.reshape(*_PAIR.unpack_from(payload), 3)


def run_window(paint: Callable[[bytes], np.ndarray], drop_frames: bool = False) -> NoReturn:
    """The window's side. ``paint`` turns a payload into a frame."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run, which then closes this
    import pygame

    # SDL tries one driver after another, and those that fail complain on the standard error.
    errors = os.dup(2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    with suppress(pygame.error):
        pygame.display.init()
    os.dup2(errors, 2)
    # With no display, SDL falls back on drivers that show nothing.
    if not pygame.display.get_init() or pygame.display.get_driver() in ("offscreen", "dummy"):
        sys.exit(1)
    print(_READY.decode(), flush=True)
    inbox: queue.Queue[tuple[str, bytes]] = queue.Queue(1)
    threading.Thread(target=_receive, args=(inbox, drop_frames), daemon=True).start()

    picture = None
    while True:
        events = pygame.event.get()
        if any(e.type == pygame.QUIT or e.dict.get("key") == pygame.K_ESCAPE for e in events):
            os._exit(0)
        try:
            caption, payload = inbox.get(timeout=0.05)
        except queue.Empty:
            if picture is None or not events:
                continue
        else:
            frame = paint(payload)
            size = (frame.shape[1], frame.shape[0])
            pygame.display.set_caption(caption)
            if picture is None or picture.get_size() != size:
                _resize(pygame, size)
            picture = pygame.image.frombuffer(frame.data, size, "RGB")
        _draw(pygame, picture)


def _receive(inbox: queue.Queue[tuple[str, bytes]], drop_frames: bool) -> None:
    read = sys.stdin.buffer.read
    while len(header := read(_PAIR.size)) == _PAIR.size:
        n_text, n_payload = _PAIR.unpack(header)
        caption, payload = read(n_text), read(n_payload)
        if len(payload) == n_payload:
            with suppress(queue.Full):
                inbox.put((caption.decode(), payload), block=not drop_frames)
    os._exit(0)


def _resize(pygame: Any, size: tuple[int, int]) -> None:
    room = pygame.Rect((0, 0), pygame.display.get_desktop_sizes()[0]).scale_by(0.9)
    wanted = pygame.Rect((0, 0), size).scale_by(max(1, _SMALLEST_SIDE // max(size)))
    fits = wanted.w <= room.w and wanted.h <= room.h
    pygame.display.set_mode((wanted if fits else wanted.fit(room)).size, pygame.RESIZABLE)


def _draw(pygame: Any, picture: Any) -> None:
    screen = pygame.display.get_surface()
    place = picture.get_rect().fit(screen.get_rect())
    if place.size != picture.get_size():
        shrinks = place.w < picture.get_width()
        scale = pygame.transform.smoothscale if shrinks else pygame.transform.scale
        picture = scale(picture, place.size)
    screen.fill("black")
    screen.blit(picture, place)
    pygame.display.flip()


if __name__ == "__main__":
    run_window(unpack_frame)
