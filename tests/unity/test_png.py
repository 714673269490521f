import io

import numpy as np
import pytest
from PIL import Image

from marl.unity import png
from tests.unity.images import decode


@pytest.mark.parametrize("channels", [3, 4], ids=["RGB", "RGBA"])
def test_a_large_filtered_picture_decodes_exactly(channels):
    """Pillow picks a filter for each line, and splits this much data over several chunks."""
    steps = np.random.default_rng(0).integers(32, size=(200, 300, channels))
    pixels = (steps.cumsum(0) + steps.cumsum(1)).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    assert file.getvalue().count(b"IDAT") > 1
    np.testing.assert_array_equal(decode(file.getvalue(), 3, []), pixels[..., :3])


def test_pillow_reads_what_we_write():
    pixels = np.random.default_rng(0).integers(256, size=(4, 5, 2), dtype=np.uint8)
    Image.open(io.BytesIO(png.encode(pixels))).verify()  # the checksums
    read = np.asarray(Image.open(io.BytesIO(png.encode(pixels))))
    np.testing.assert_array_equal(read, np.pad(pixels, [(0, 0), (0, 0), (0, 1)]))


def test_damaged_data_is_a_value_error():
    data = png.encode(np.ones((4, 5, 3), np.uint8))
    for damaged in (b"", data[:-20], data[:41] + b"\xff\xff" + data[43:]):
        with pytest.raises(ValueError):
            decode(damaged, 3, [])
