"""Frames into a GIF or an MP4 file. A frame is ``[height, width, 3]`` uint8."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Generator
from pathlib import Path

import numpy as np
from PIL import Image

from marl.core.errors import MarlError
from marl.core.optional import require
from marl.core.paths import writing

logger = logging.getLogger(__name__)

DEFAULT_FPS = 10.0
MAX_GIF_PIXELS = 500_000_000  # Pillow needs all frames in memory, at a byte a pixel


class Recording(ABC):
    """The file gets its name at ``close``, so that it is there whole or not at all.

    Frames are scaled to the size of the first.
    """

    def __init__(self, path: Path, fps: float) -> None:
        self.path, self.fps, self.n_frames = path, fps, 0
        self._partial = path.with_name(f"{path.stem}.partial{path.suffix}")
        self._size: tuple[int, int] | None = None
        with writing(path):
            if path.is_dir():
                raise IsADirectoryError(0, "it is a folder")
            self._partial.touch()

    def add(self, frame: np.ndarray) -> None:
        image = Image.fromarray(frame).convert("RGB")
        self._size = self._size or image.size
        with writing(self.path):
            self.n_frames += self._write(image.resize(self._size))

    def close(self, keep: bool = True) -> None:
        """With no frames, or if not to ``keep`` it, this leaves no file."""
        keep = keep and self.n_frames > 0
        try:
            with writing(self.path):
                self._finish(keep)
                if keep:
                    self._partial.replace(self.path)
        finally:
            self._partial.unlink(missing_ok=True)

    @abstractmethod
    def _write(self, image: Image.Image) -> bool:
        """Returns whether it took the frame."""

    @abstractmethod
    def _finish(self, keep: bool) -> None: ...


class Gif(Recording):
    def __init__(self, path: Path, fps: float) -> None:
        super().__init__(path, fps)
        self._images: list[Image.Image] = []
        self._full = False

    def _write(self, image: Image.Image) -> bool:
        if self.n_frames * image.width * image.height < MAX_GIF_PIXELS:
            self._images.append(image.quantize(method=Image.Quantize.FASTOCTREE))
        elif not self._full:
            self._full = True
            logger.warning("%s ends at frame %d. An MP4 can be longer.", self.path, self.n_frames)
        return not self._full

    def _finish(self, keep: bool) -> None:
        if keep:
            first, *rest = self._images
            duration = max(20, 10 * round(100 / self.fps))  # browsers slow down anything shorter
            first.save(self._partial, save_all=True, append_images=rest, duration=duration, loop=0)


class Mp4(Recording):
    def __init__(self, path: Path, fps: float) -> None:
        self._ffmpeg = require("imageio_ffmpeg", "watch")
        super().__init__(path, fps)
        self._encoder: Generator[None, bytes | None, None] | None = None

    def _write(self, image: Image.Image) -> bool:
        width, height = (side + side % 2 for side in image.size)  # as H.264 needs
        if self._encoder is None:
            # An absolute path can't be taken for one of ffmpeg's flags or protocols.
            name = str(self._partial.absolute())
            self._encoder = self._ffmpeg.write_frames(
                name, (width, height), fps=self.fps, quality=7, macro_block_size=2
            )
            self._encoder.send(None)
        self._encoder.send(image.resize((width, height)).tobytes())
        return True

    def _finish(self, keep: bool) -> None:
        if self._encoder is not None:
            self._encoder.close()


def open_recording(path: Path, fps: float) -> Recording:
    kind = {".gif": Gif, ".mp4": Mp4}.get(path.suffix.lower())
    if kind is None:
        raise MarlError(f"The name of a recording must end in .gif or .mp4: {path}")
    return kind(path, fps)
