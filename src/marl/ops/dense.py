"""Linear layers and ReLUs, forward and backward, compiled for the CPU.

They work on ``[N, features]`` in *spans*: runs of rows short enough to stay in the cache. Padding
lies in no span, so it costs nothing, and its results are zero.
"""

from collections.abc import Sequence

import numpy as np

from marl.core.compiled import compiled
from marl.ops.gru_kernel import F32, FAST
from marl.ops.matmul import add_product

SPAN_ROWS = 48


class Layers:
    """From ``weights``, which are each layer's weight and bias, with a ReLU between each two."""

    def __init__(self, weights: Sequence[np.ndarray], spans: np.ndarray, relu_last: bool) -> None:
        self._weights, self._biases, self._spans = weights[::2], weights[1::2], spans
        self._relus = [True] * (len(self._weights) - 1) + [relu_last]

    def forward(self, x: np.ndarray) -> np.ndarray:
        """``[..., inputs]`` to ``[..., outputs]``."""
        self._values = [x.reshape(-1, x.shape[-1])]
        for layer in zip(self._weights, self._biases, self._relus, strict=True):
            self._values.append(_forward(self._values[-1], *layer, self._spans))
        return self._values[-1].reshape(*x.shape[:-1], -1)

    def backward(self, d_out: np.ndarray, wanted: bool) -> tuple[np.ndarray, list[np.ndarray]]:
        """The input's gradient, which is empty unless it is ``wanted``, and the weights'."""
        d = d_out.reshape(self._values[-1].shape)
        d_weights: list[np.ndarray] = []
        for i in reversed(range(len(self._weights))):
            x, out, weight = *self._values[i : i + 2], self._weights[i]
            d, *own = _backward(d, x, out, weight, self._relus[i], self._spans, wanted or i > 0)
            d_weights[:0] = own
        return d.reshape(*d_out.shape[:-1], -1) if wanted else d, d_weights


@compiled()
def spans_of(real: np.ndarray) -> np.ndarray:
    """``[N]`` bool to ``[spans, 2]``: the first row of each, and the row after its last."""
    spans, count = np.empty((len(real), 2), np.int64), 0
    for row in range(len(real)):
        if real[row]:
            if not count or spans[count - 1, 1] < row or row - spans[count - 1, 0] == SPAN_ROWS:
                spans[count, 0] = row
                count += 1
            spans[count - 1, 1] = row + 1
    return spans[:count]


@compiled()
def transposed(matrix: np.ndarray, width: int) -> np.ndarray:
    """Padded with zeros to rows of ``width``."""
    out = np.zeros((matrix.shape[1], width), F32)
    for start in range(0, matrix.shape[0], 8):  # in strips, which the cache holds
        for j in range(matrix.shape[1]):
            for i in range(start, min(start + 8, matrix.shape[0])):
                out[j, i] = matrix[i, j]
    return out


@compiled()
def _zero_between(spans: np.ndarray, n_rows: int, width: int) -> np.ndarray:
    out, row = np.empty((n_rows, width), F32), 0
    for i in range(len(spans) + 1):
        gap = out[row : spans[i, 0] if i < len(spans) else n_rows].reshape(-1)
        for j in range(len(gap)):
            gap[j] = 0
        row = spans[i, 1] if i < len(spans) else n_rows
    return out


@compiled(**FAST)
def _forward(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, relu: bool, spans: np.ndarray
) -> np.ndarray:
    size, floor = len(bias), F32(0 if relu else -np.inf)
    out, columns = _zero_between(spans, len(x), size), transposed(weight, size + -size % 8)
    sums = np.zeros((SPAN_ROWS, columns.shape[1]), F32)  # whole vectors wide, even for one output
    for i in range(len(spans)):
        start, stop = spans[i, 0], spans[i, 1]
        add_product(x[start:stop], columns, sums[: stop - start])
        for row in range(stop - start):
            own, result = sums[row], out[start + row]
            for j in range(size):
                value = own[j] + bias[j]
                own[j], result[j] = 0, floor if value < floor else value
    return out


@compiled(**FAST)
def _backward(
    d_out: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    weight: np.ndarray,
    relu: bool,
    spans: np.ndarray,
    wanted: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_outputs, n_inputs = weight.shape
    flipped = n_inputs < n_outputs  # the product is quickest along the wider side
    d_x = np.zeros((len(x) * wanted, n_inputs), F32)
    d_weight = np.zeros((n_inputs, n_outputs) if flipped else (n_outputs, n_inputs), F32)
    d_bias, scratch = np.zeros(n_outputs, F32), np.empty((SPAN_ROWS, n_outputs), F32)
    for i in range(len(spans)):
        start, stop = spans[i, 0], spans[i, 1]
        d = d_out[start:stop]
        if relu:
            given, after, d = d.reshape(-1), out[start:stop].reshape(-1), scratch[: stop - start]
            passed = d.reshape(-1)
            for j in range(len(passed)):
                value = given[j]
                passed[j] = value if after[j] > 0 else F32(0)
        for row in range(len(d)):
            for j in range(n_outputs):
                d_bias[j] += d[row, j]
        if flipped:
            add_product(x[start:stop].T, d, d_weight)
        else:
            add_product(d.T, x[start:stop], d_weight)
        if wanted:
            add_product(d, weight, d_x[start:stop])
    return d_x, transposed(d_weight, n_inputs) if flipped else d_weight, d_bias
