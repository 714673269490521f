"""Reading one PNG reading, whatever its size."""

from marl.unity import png


def decode(data, n_channels, mapping):
    size = png._header(data[: png._HEADER_BYTES]).size
    return png.decode_batch([data], (*size, n_channels), mapping)[0]
