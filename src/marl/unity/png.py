"""Unity's compressed images: one RGB PNG for every three channels, joined end to end.

A scene sends hundreds of small ones a step, so the chunks are handled here: opening each as a file
would cost many times more than its pixels do. Data that can't be read raises ValueError.
"""

import io
import struct
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

MAX_VALUES = 2**26  # in one reading: a kilobyte of PNG can unpack to a megabyte

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_HEADER_BYTES = 33  # the signature and the IHDR chunk
_PLAIN_RGB = bytes([8, 2, 0, 0, 0])  # the end of a header: 8 bits, RGB, not interlaced
_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # in a pixel, by colour type
_PALETTE = 3
_LAST_FILTER = 4
# Each pass's first column and row, and its strides across and down, by interlace method.
_PASSES = {
    0: [(0, 0, 1, 1)],
    1: [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ],
}
_WORTH_COMPRESSING = 4096  # bytes; fewer cross a loopback socket sooner than zlib packs them
_chunk_start = struct.Struct(">I4s").unpack_from


class _Header(NamedTuple):
    raw: bytes
    size: tuple[int, int]  # height, width
    n_bytes: int  # of the lines, once inflated
    plain: bool


class _File(NamedTuple):
    header: _Header
    palette: bytes
    lines: bytes  # inflated, but still filtered


def decode_batch(
    readings: Sequence[bytes], shape: tuple[int, ...], mapping: Sequence[int]
) -> np.ndarray:
    """``[N, height, width, channels]`` uint8, from readings that must each be ``shape``.

    ``mapping`` gives each PNG channel's destination, or -1 for padding. Channels that share a
    destination are averaged: that is how Unity sends grey.
    """
    height, width, n_channels = shape
    most = max(n_channels, len(mapping))
    if height * width * most > MAX_VALUES:
        raise ValueError(f"{height} x {width} x {most} is over {MAX_VALUES:,} values")
    files = [_files(data, (height, width), most) for data in readings]
    flat = [file for reading in files for file in reading]
    if len(set(map(len, files))) == 1 and all(file.header.plain for file in flat):
        pixels = _unfiltered(flat, height, width).reshape(len(files), -1, height, width, 3)
        planes = [pixels[:, part, ..., rgb] for part in range(len(files[0])) for rgb in range(3)]
        return _mapped(planes, n_channels, mapping)
    unusual = ([plane for file in reading for plane in _planes(file)] for reading in files)
    return np.stack([_mapped(planes, n_channels, mapping) for planes in unusual])


def encode(image: np.ndarray) -> bytes:
    """``image`` is ``[height, width, channels]`` uint8; ``channel_map`` says where they went."""
    header, sources = _plan(*image.shape)
    values = np.frombuffer(b"\0" + image.astype(np.uint8, copy=False).tobytes(), np.uint8)
    parts = []
    for source in sources:
        parts += [header, _chunk(b"IDAT", _deflated(values.take(source).tobytes())), _END]
    return b"".join(parts)


def channel_map(n_channels: int) -> list[int]:
    return [*range(n_channels), *[-1] * (-n_channels % 3)]


def _chunk(kind: bytes, body: bytes) -> bytes:
    named = kind + body
    return len(body).to_bytes(4) + named + zlib.crc32(named).to_bytes(4)


@lru_cache(maxsize=16)
def _plan(height: int, width: int, n_channels: int) -> tuple[bytes, list[np.ndarray]]:
    """The header, and for each PNG where the bytes of its lines lie in the image, from 1.

    Place 0 holds a zero, which serves as padding and starts each line to say "no filter".
    """
    places = np.arange(1, 1 + height * width * n_channels).reshape(height, width, n_channels)
    places = np.pad(places, [(0, 0), (0, 0), (0, -n_channels % 3)])
    parts = np.split(places, places.shape[2] // 3, axis=2)
    header = _SIGNATURE + _chunk(b"IHDR", struct.pack(">II", width, height) + _PLAIN_RGB)
    return header, [np.pad(part.reshape(height, -1), [(0, 0), (1, 0)]) for part in parts]


def _deflated(lines: bytes) -> bytes:
    if len(lines) >= _WORTH_COMPRESSING:
        return zlib.compress(lines, 1)
    # One stored block. Even at level 0, zlib spends longer setting up than this takes.
    start = struct.pack("<3sHH", b"\x78\x01\x01", len(lines), len(lines) ^ 0xFFFF)
    return start + lines + zlib.adler32(lines).to_bytes(4)


@lru_cache(maxsize=64)
def _header(raw: bytes) -> _Header:
    fields = raw[16:29]
    if len(fields) < 13 or raw != _SIGNATURE + _chunk(b"IHDR", fields):
        raise ValueError("the data does not start with a sound PNG header")
    width, height, bits, colour, methods, interlace = struct.unpack(">IIBBHB", fields)
    if not (width and height) or colour not in _SAMPLES or methods or interlace not in _PASSES:
        raise ValueError("a PNG header describes no image that the format has")
    n_bytes = 0
    for left, top, across, down in _PASSES[interlace]:
        if columns := len(range(left, width, across)):
            line = 1 + (columns * _SAMPLES[colour] * bits + 7) // 8
            n_bytes += line * len(range(top, height, down))
    return _Header(raw, (height, width), n_bytes, fields[8:] == _PLAIN_RGB)


def _files(data: bytes, size: tuple[int, int], most: int) -> list[_File]:
    files: list[_File] = []
    at = 0
    while at < len(data) or not files:
        header = _header(data[at : at + _HEADER_BYTES])
        if header.size != size:
            raise ValueError(f"its images have the height and width {header.size}")
        if len(files) == most:
            raise ValueError(f"it holds more PNGs than its {most} channels need")
        at += _HEADER_BYTES
        palette, packed = b"", []
        while not data.startswith(_END, at):
            if at + 12 > len(data):
                raise ValueError("a PNG is cut short")
            length, kind = _chunk_start(data, at)
            start, at = at + 8, at + 12 + length
            if kind == b"IDAT":  # zlib has a checksum of its own
                packed.append(data[start : at - 4])
            elif kind == b"PLTE":
                palette = data[start : at - 4]
                if data[start - 8 : at] != _chunk(kind, palette):
                    raise ValueError("a PNG's palette is damaged")
        at += len(_END)
        files.append(_File(header, palette, _inflated(b"".join(packed), header.n_bytes)))
    return files


def _inflated(packed: bytes, n_bytes: int) -> bytes:
    stream = zlib.decompressobj()
    try:
        lines = stream.decompress(packed, n_bytes + 1)
    except zlib.error as error:
        raise ValueError(f"a PNG's pixels are damaged ({error})") from error
    if len(lines) != n_bytes or not stream.eof:
        raise ValueError("a PNG does not hold as many pixels as its header says")
    return lines


def _unfiltered(files: Sequence[_File], height: int, width: int) -> np.ndarray:
    """``[files, height, width, 3]``, from plain RGB files read as one tall image."""
    blank = bytes(1 + 3 * width)  # what a filter takes to lie above a file's first line
    tall = b"".join([blank + file.lines for file in files])
    lines = np.frombuffer(tall, np.uint8).reshape(-1, len(blank))
    pixels = lines[:, 1:]
    if lines[:, 0].any():
        if lines[:, 0].max() > _LAST_FILTER:
            raise ValueError("a PNG has a filter that the format lacks")
        size = (width, len(lines))
        pixels = np.asarray(Image.frombytes("RGB", size, zlib.compress(tall, 0), "zip", "RGB"))
    return pixels.reshape(len(files), 1 + height, width, 3)[:, 1:]


def _planes(file: _File) -> list[np.ndarray]:
    """``[height, width]`` for each channel, of any kind of PNG."""
    indexed = file.header.raw[25] == _PALETTE
    if indexed and not file.palette:
        raise ValueError("a PNG lacks its palette")
    palette = _chunk(b"PLTE", file.palette) if indexed else b""
    checked = file.header.raw + palette + _chunk(b"IDAT", zlib.compress(file.lines, 0)) + _END
    try:
        image = Image.open(io.BytesIO(checked), formats=["PNG"])
        pixels = np.asarray(image.convert({"P": "RGB", "1": "L"}.get(image.mode, image.mode)))
    except OSError as error:
        raise ValueError("a PNG has a bit depth or a filter that the format lacks") from error
    if pixels.dtype != np.uint8:  # 16-bit grey; Pillow keeps the high byte of the other kinds
        pixels = (pixels >> 8).astype(np.uint8)
    return list(np.atleast_3d(pixels).transpose(2, 0, 1))


def _mapped(planes: Sequence[np.ndarray], n_channels: int, mapping: Sequence[int]) -> np.ndarray:
    if not mapping:
        mapping = [0] * len(planes) if n_channels == 1 else range(n_channels)
    sources: dict[int, list[np.ndarray]] = {}
    for plane, target in zip(planes, mapping, strict=False):
        if target >= 0:
            sources.setdefault(target, []).append(plane)
    if max(mapping[len(planes) :], default=-1) >= 0:
        raise ValueError(f"its PNGs have only {len(planes)} channels")
    if sorted(sources) != list(range(n_channels)):
        raise ValueError(f"the channel map {list(mapping)} does not fill {n_channels} channels")
    image = np.empty((*planes[0].shape, n_channels), np.uint8)
    for target, shared in sources.items():
        image[..., target] = (
            np.rint(np.mean(shared, axis=0, dtype=np.float32)) if shared[1:] else shared[0]
        )
    return image
