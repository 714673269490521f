"""Unity's compressed images: one RGB PNG for every three channels, joined end to end.

A scene sends hundreds of small ones a step, so the chunks are handled here: opening each as a file
would cost several times more than its pixels do.
"""

import io
import struct
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PLAIN_RGB = bytes([8, 2, 0, 0, 0])  # the end of a header: 8 bits, RGB, not interlaced


def decode(data: bytes, n_channels: int, mapping: Sequence[int]) -> np.ndarray:
    """``[height, width, n_channels]`` uint8.

    ``mapping`` gives each PNG channel's destination, or -1 for padding. Channels that share a
    destination are averaged: that is how Unity sends grey.
    """
    planes = np.dstack([np.asarray(image) for image in _images(data)])
    if not mapping:
        mapping = [0] * planes.shape[2] if n_channels == 1 else range(n_channels)
    used = [target for target in mapping if target >= 0]
    if used == list(mapping[:n_channels]) == list(range(n_channels)):
        return planes[..., :n_channels]
    weights = np.equal.outer(mapping, np.arange(n_channels))  # [planes, channels]
    if not weights.any(axis=0).all():
        raise ValueError(f"the channel map {list(mapping)} leaves a channel empty")
    return np.rint(planes @ (weights / weights.sum(axis=0))).astype(np.uint8)


def encode(image: np.ndarray) -> bytes:
    """``image`` is ``[height, width, channels]`` uint8; ``channel_map`` says where they went."""
    height, width, n_channels = image.shape
    header = _SIGNATURE + _chunk(b"IHDR", struct.pack(">II", width, height) + _PLAIN_RGB)
    parts = []
    for start in range(0, n_channels, 3):
        lines = np.zeros((height, 1 + 3 * width), np.uint8)  # each starts with 0: no filter
        for channel in range(start, min(start + 3, n_channels)):
            lines[:, 1 + channel - start :: 3] = image[..., channel]
        parts += [header, _chunk(b"IDAT", zlib.compress(lines.data, 1)), _chunk(b"IEND", b"")]
    return b"".join(parts)


def channel_map(n_channels: int) -> list[int]:
    return [*range(n_channels), *[-1] * (-n_channels % 3)]


def _chunk(kind: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def _images(data: bytes) -> Iterator[Image.Image]:
    start, at, header, pixels = 0, len(_SIGNATURE), b"", b""
    while at < len(data):
        kind, end = data[at + 4 : at + 8], at + 8 + int.from_bytes(data[at : at + 4])
        body, at = data[at + 8 : end], end + 4
        if kind == b"IHDR":
            header = body
        elif kind == b"IDAT":
            pixels += body
        elif kind == b"IEND":
            if header[8:] == _PLAIN_RGB:
                yield Image.frombytes("RGB", struct.unpack(">II", header[:8]), pixels, "zip", "RGB")
            else:
                yield Image.open(io.BytesIO(data[start:at]), formats=["PNG"])
            start, at, pixels = at, at + len(_SIGNATURE), b""
