"""Unity's compressed images: one RGB PNG for every three channels, joined end to end."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

_SIGNATURE, _CHUNK_FRAME = 8, 12  # bytes; a chunk is length, type, data and checksum


def decode(data: bytes, n_channels: int, mapping: Sequence[int]) -> np.ndarray:
    """``[height, width, n_channels]`` uint8.

    ``mapping`` gives each PNG channel's destination, or -1 for padding. Channels that share a
    destination are averaged: that is how Unity sends grey.
    """
    planes = np.dstack(
        [np.asarray(Image.open(io.BytesIO(png), formats=["PNG"])) for png in _split(data)]
    )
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
    joined = io.BytesIO()
    padded = np.pad(image, [(0, 0), (0, 0), (0, -image.shape[2] % 3)])
    for start in range(0, padded.shape[2], 3):
        Image.fromarray(padded[..., start : start + 3]).save(joined, "PNG", compress_level=1)
    return joined.getvalue()


def channel_map(n_channels: int) -> list[int]:
    return [*range(n_channels), *[-1] * (-n_channels % 3)]


def _split(data: bytes) -> Iterator[bytes]:
    start, at = 0, _SIGNATURE
    while at < len(data):
        last = data[at + 4 : at + 8] == b"IEND"
        at += _CHUNK_FRAME + int.from_bytes(data[at : at + 4], "big")
        if last:
            yield data[start:at]
            start, at = at, at + _SIGNATURE
