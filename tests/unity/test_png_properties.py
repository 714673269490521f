"""Any data gives the pixels that Pillow finds in it, or a ValueError."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from marl.unity import png
from tests.properties import damaged, seeded, within
from tests.unity.images import decode

RGB, PALETTE = 2, 3
SAMPLES = {0: 1, RGB: 3, PALETTE: 1, 4: 2, 6: 4}
KINDS = [(c, b) for c in SAMPLES for b in (8, 16) if (c, b) != (PALETTE, 16)]
KINDS += [(c, b) for c in (0, PALETTE) for b in (1, 2, 4)]
ADAM7 = np.array(
    [list(map(int, row)) for row in ["16462646", "7" * 8, "56" * 4, "7" * 8, "3646" * 2, "7" * 8]]
)[[0, 1, 2, 3, 4, 5, 2, 1]]


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def file_of(size, packed, colour=RGB, bits=8, interlaced=0, extra=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *size[::-1], bits, colour, 0, 0, interlaced))
    body = chunk(b"IDAT", packed[:5]) + chunk(b"IDAT", packed[5:])
    return b"\x89PNG\r\n\x1a\n" + header + extra + body + chunk(b"IEND", b"")


def random_file(rng, size, colour=RGB, bits=8, interlaced=0):
    """Any bytes make a sound line, under each of the five filters."""
    passes = np.tile(ADAM7, (2, 2))[: size[0], : size[1]] if interlaced else np.ones(size)
    widths = [n for p in range(1, 8) for n in (passes == p).sum(1) if n]
    lines = [
        bytes([rng.integers(5)]) + rng.bytes((n * SAMPLES[colour] * bits + 7) // 8) for n in widths
    ]
    extra = chunk(b"tEXt", b"note\0IEND")
    extra += chunk(b"PLTE", rng.bytes(3 * 2**bits)) if colour == PALETTE else b""
    return file_of(size, zlib.compress(b"".join(lines)), colour, bits, interlaced, extra)


def by_pillow(file):
    image = Image.open(io.BytesIO(file))
    if image.mode.startswith("I"):
        return np.asarray(image)[..., None] // 256
    return np.atleast_3d(image.convert({"P": "RGB", "1": "L"}.get(image.mode, image.mode)))


rngs = st.integers(0, 2**32).map(np.random.default_rng)
sizes = st.tuples(st.integers(1, 12), st.integers(1, 12))


@pytest.mark.parametrize(("colour", "bits"), KINDS)
def test_every_kind_of_png_reads_as_in_pillow(colour, bits):
    rng = np.random.default_rng(0)
    for size in [(1, 1), (2, 9), (11, 3), (16, 13)]:
        for interlaced in (0, 1):
            file = random_file(rng, size, colour, bits, interlaced)
            expected = by_pillow(file)
            np.testing.assert_array_equal(decode(file, expected.shape[2], []), expected)


@seeded(30)
@given(rngs, sizes, st.integers(1, 3), st.integers(1, 3), st.sampled_from([RGB, RGB, 6]))
def test_a_batch_follows_any_channel_map(rng, size, n_agents, n_files, last_colour):
    colours = [RGB] * (n_files - 1) + [last_colour]
    files = [[random_file(rng, size, colour) for colour in colours] for _ in range(n_agents)]
    planes = np.stack([np.dstack(list(map(by_pillow, own))) for own in files])
    n_channels = rng.integers(1, planes.shape[3] + 1)
    spare = rng.integers(-1, n_channels, planes.shape[3] - n_channels)
    mapping = rng.permutation([*range(n_channels), *spare])
    expected = np.stack([planes[..., mapping == c].mean(-1) for c in range(n_channels)], -1)
    found = png.decode_batch(list(map(b"".join, files)), (*size, n_channels), mapping.tolist())
    np.testing.assert_array_equal(found, np.rint(expected).astype(np.uint8), strict=True)


@seeded(15)
@given(rngs, st.sampled_from([(1, 1), (20, 20), (5, 272), (5, 273), (84, 84)]), st.integers(1, 7))
def test_what_we_write_is_read_back_by_us_and_by_pillow(rng, size, n_channels):
    image = rng.integers(256, size=(*size, n_channels), dtype=np.uint8)
    data = png.encode(np.asfortranarray(image))
    np.testing.assert_array_equal(decode(data, n_channels, png.channel_map(n_channels)), image)
    np.testing.assert_array_equal(by_pillow(data)[..., :n_channels], image[..., :3])


@seeded(80)
@given(rngs, sizes, st.sampled_from([(RGB, 8)] * 9 + KINDS), st.data())
def test_damage_never_changes_a_pixel_in_silence(rng, size, kind, data):
    file = random_file(rng, size, *kind)
    expected = np.dstack([by_pillow(file)] * 2)
    try:
        found = decode(damaged(data.draw, file * 2), expected.shape[2], [])
    except ValueError:
        return
    np.testing.assert_array_equal(found, expected)


def test_a_file_cut_anywhere_is_refused():
    data = random_file(np.random.default_rng(0), (2, 2)) * 2
    for length in range(len(data)):
        with pytest.raises(ValueError):
            decode(data[:length], 6, [])


def zeros(n_bytes):
    return zlib.compress(bytes(n_bytes), 1)


@pytest.mark.parametrize(
    ("make", "mapping", "problem"),
    [
        (lambda: file_of((2, 2), zeros(2**23)), [], "as many pixels"),
        (lambda: file_of((2, 2), zeros(2**23), colour=6), [], "as many pixels"),
        (lambda: file_of((2, 2), zeros(7)), [], "as many pixels"),
        (lambda: file_of((2, 2), zeros(9), colour=6), [], "as many pixels"),
        (lambda: file_of((2**31, 2**31), zeros(14)), [], "is over"),
        (lambda: file_of((4000, 4000), zeros(14)), [], "as many pixels"),
        (lambda: file_of((0, 2), zeros(0)), [], "no image"),
        (lambda: file_of((2, 2), zeros(8), bits=4), [], "bit depth"),
        (lambda: file_of((2, 2), zeros(6), colour=PALETTE), [], "palette"),
        (lambda: file_of((2, 2), zlib.compress(b"\5" * 14)), [], "filter"),
        (lambda: file_of((2, 2), zeros(14)) * 1000, [], "more PNGs"),
        (lambda: file_of((2, 2), zeros(14)) + file_of((1, 2), zeros(7)), [], "height and width"),
        (lambda: file_of((2, 2), zeros(14)), [0, 1, 2**31 - 1], "does not fill"),
        (lambda: file_of((2, 2), zeros(14)), [0, 1, -1, 2], "only 3 channels"),
    ],
)
def test_lies_and_bombs_are_refused_before_they_take_memory(make, mapping, problem):
    data = make()
    Image.init()
    with within(2**20), pytest.raises(ValueError, match=problem):
        decode(data, 3, mapping)
