"""Linear layers and ReLUs, forward and backward, compiled for the CPU.

They work on ``[N, features]`` in *spans*: runs of rows short enough to stay in the cache. Padding
lies in no span, so it costs nothing, and its results are zero.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any

import numpy as np

from marl.accel.cpu.activations import back_through_relu, relu
from marl.accel.cpu.arrays import empty, zeros
from marl.accel.cpu.gru_kernel import BRIEF, F32, FAST
from marl.accel.cpu.matmul import add_product, add_rows, columns_of, product, transposed, turned
from marl.core.compiled import compiled

SPAN_ROWS = 64


class Layers:
    """From ``weights``, which are each layer's weight and bias, with a ReLU between each two."""

    def __init__(self, weights: Sequence[np.ndarray], spans: np.ndarray, relu_last: bool) -> None:
        self._weights, self._biases, self._spans = weights[::2], weights[1::2], spans
        self._relus = [True] * (len(self._weights) - 1) + [relu_last]

    def forward(self, x: np.ndarray) -> np.ndarray:
        """``[N, inputs]`` to ``[N, outputs]``."""
        self._values = [_of_floats(x)]
        for layer in zip(self._weights, self._biases, self._relus, strict=True):
            self._values.append(_forward(self._values[-1], *layer, self._spans))
        return self._values[-1]

    def backward(self, d: np.ndarray, wanted: bool) -> tuple[np.ndarray, list[np.ndarray]]:
        """The input's gradient, which is empty unless it is ``wanted``, and the weights'."""
        d_weights: list[np.ndarray] = []
        for i in reversed(range(len(self._weights))):
            x, out, weight = *self._values[i : i + 2], self._weights[i]
            d, *own = _backward(d, x, out, weight, self._relus[i], self._spans, wanted or i > 0)
            d_weights[:0] = own
        return d, d_weights


class Branches:
    """Several such ``nets`` on one input, none with a ReLU last.

    Each way is one call, since after every call a thread must wait its turn for Python's lock.
    """

    def __init__(self, nets: Sequence[Sequence[np.ndarray]], spans: np.ndarray) -> None:
        flat = tuple(chain(*nets))
        self._weights, self._biases = flat[::2], flat[1::2]
        self._bounds = [0, *accumulate(len(net) // 2 for net in nets)]
        self._layout = np.array(self._bounds), spans

    def forward(self, x: np.ndarray) -> list[np.ndarray]:
        self._values = tuple(
            _all_forward(_of_floats(x), self._weights, self._biases, *self._layout)
        )
        return [self._values[end] for end in self._bounds[1:]]

    def backward(
        self, d: tuple[np.ndarray, ...], wanted: bool
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The input's gradient from each net, if it is ``wanted``, and the weights'."""
        d_x, by_layer = _all_backward(d, self._values, self._weights, *self._layout, wanted)
        return d_x, [*chain(*reversed(by_layer))]


def _of_floats(x: np.ndarray) -> np.ndarray:
    if x.dtype != F32:
        raise ValueError(f"A layer's inputs are of {x.dtype}, and its weights of float32.")
    return x


@lru_cache
def spans_over(first: int, end: int) -> np.ndarray:
    """As ``spans_of`` gives them, for one run of rows."""
    starts = np.arange(first, end, SPAN_ROWS)
    return np.stack([starts, np.minimum(starts + SPAN_ROWS, end)], 1)


@compiled(**BRIEF)
def spans_of(real: np.ndarray) -> np.ndarray:
    """``[spans, 2]``: the first row of each, and the row after its last.

    ``real`` is ``[groups, rows]`` bool. A group is padding only if all of its rows are.
    """
    spans, count, width = empty((real.size, 2), np.int64), 0, real.shape[1]
    for group in range(len(real)):
        is_real = False
        for member in range(width):
            is_real |= real[group, member]
        for row in range(group * width, (group + is_real) * width):
            if not count or spans[count - 1, 1] < row or row - spans[count - 1, 0] == SPAN_ROWS:
                spans[count, 0] = row
                count += 1
            spans[count - 1, 1] = row + 1
    return spans[:count]


@compiled(inner=True)
def _zero_between(spans: np.ndarray, n_rows: int, width: int) -> np.ndarray:
    out, row = empty((n_rows, width), F32), 0
    for i in range(len(spans) + 1):
        for j in range(row * width, (spans[i, 0] if i < len(spans) else n_rows) * width):
            out.flat[j] = 0
        row = spans[i, 1] if i < len(spans) else n_rows
    return out


@compiled(**FAST)
def _forward(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, has_relu: bool, spans: np.ndarray
) -> np.ndarray:
    size, width = len(bias), len(bias) + -len(bias) % 8  # whole vectors, even for one output
    out, columns = _zero_between(spans, len(x), size), columns_of(weight, width)
    offsets, sums = zeros((1, width), F32), empty((SPAN_ROWS, width), F32)
    for j in range(size):
        offsets[0, j] = bias[j]
    for i in range(len(spans)):
        start, stop = spans[i, 0], spans[i, 1]
        own = out[start:stop]
        result = sums[: len(own)] if has_relu or width > size else own
        product(x[start:stop], columns, offsets, result)
        if has_relu:
            relu((result,), (result if width > size else own,))
        for row in range(len(own) if width > size else 0):
            for j in range(size):
                own[row, j] = result[row, j]
    return out


@compiled(**FAST)
def _backward(
    d_out: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    weight: np.ndarray,
    has_relu: bool,
    spans: np.ndarray,
    wanted: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_outputs, n_inputs = weight.shape
    flipped = n_inputs < n_outputs  # the product is quickest along the wider side
    zero = zeros((1, n_inputs), F32)
    d_x = _zero_between(spans, len(x), n_inputs) if wanted else zero[:0]
    d_weight = zeros((n_inputs, n_outputs) if flipped else (n_outputs, n_inputs), F32)
    d_bias, scratch = zeros((1, n_outputs), F32), empty((SPAN_ROWS, n_outputs), F32)
    for i in range(len(spans)):
        start, stop = spans[i, 0], spans[i, 1]
        d = d_out[start:stop]
        if has_relu:
            d = scratch[: stop - start]
            back_through_relu((d_out[start:stop], out[start:stop]), (d,))
        add_rows(d, d_bias)
        if flipped:
            add_product(x[start:stop].T, d, d_weight)
        else:
            add_product(turned(d, x), x[start:stop], d_weight)
        if wanted:
            product(d, weight, zero, d_x[start:stop])
    return d_x, transposed(d_weight, n_inputs) if flipped else d_weight, d_bias[0]


@compiled()
def _all_forward(*given: Any) -> list[np.ndarray]:
    """x, and every layer's outputs. Net n has the layers from ``bounds[n]`` to the next."""
    x, weights, biases, bounds, spans = given
    values = [x]
    for net in range(len(bounds) - 1):
        first, end = bounds[net], bounds[net + 1]
        for i in range(first, end):
            read = values[i] if i > first else x
            values.append(_forward(read, weights[i], biases[i], i + 1 < end, spans))
    return values


@compiled()
def _all_backward(*given: Any) -> tuple[list[np.ndarray], list[tuple[np.ndarray, np.ndarray]]]:
    """By net, x's gradient; and by layer, the weight's and the bias's. The last come first."""
    d_outputs, values, weights, bounds, spans, wanted = given
    d_x, by_layer = [], []
    for net in range(len(bounds) - 2, -1, -1):
        first, end, d = bounds[net], bounds[net + 1], d_outputs[net]
        for i in range(end - 1, first - 1, -1):
            read, out = values[i if i > first else 0], values[i + 1]
            d, d_weight, d_bias = _backward(
                d, read, out, weights[i], i + 1 < end, spans, wanted or i > first
            )
            by_layer.append((d_weight, d_bias))
        d_x.append(d)
    return d_x, by_layer
