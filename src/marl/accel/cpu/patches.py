"""A convolution whose patches don't overlap. On bytes, its cost follows the cells that are set."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from marl.accel.cpu.gru_kernel import F32, FAST
from marl.accel.cpu.passes import Gradients, Pass
from marl.core.compiled import compiled

WIDTH = 16  # features of a patch: one vector register, or two
_inlined: Any = intrinsic  # whose first parameter is numba's, and not the callers'


class PatchPass(Pass):
    def forward(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        (images,), (weight, bias) = inputs, self.weights
        if (len(weight), weight.shape[1], len(bias)) != (WIDTH, images.shape[-1], WIDTH):
            raise ValueError(f"Weights of shape {weight.shape} don't fit images of {images.shape}.")
        self.places = _places(*images.shape[-3:], weight.shape[-1])
        self.cells = images.reshape(-1, len(self.places))
        columns = weight.reshape(WIDTH, -1).T / F32(255)
        self.out = _forward(self.cells, self.places, np.ascontiguousarray(columns).ravel(), bias)
        return [self.out.reshape(*images.shape[:-3], -1)]

    def backward(self, *d_outputs: np.ndarray) -> tuple[Gradients, list[np.ndarray]]:
        weight, d_out = self.weights[0], d_outputs[0].reshape(self.out.shape)
        d_columns, d_bias = _backward(self.cells, self.places, self.out, d_out, weight.size)
        return [None], [(d_columns.reshape(-1, WIDTH).T / F32(255)).reshape(weight.shape), d_bias]


@lru_cache
def _places(height: int, width: int, channels: int, side: int) -> np.ndarray:
    """``[cells, 2]``: where each byte's patch starts among the features, and its weights."""
    row, column, channel = np.indices((height, width, channels)).reshape(3, -1)
    patch = row // side * -(-width // side) + column // side
    within = (channel * side + row % side) * side + column % side
    return (np.stack([patch, within], 1) * WIDTH).astype(np.uint32)


@_inlined
def _add_scaled(_: Any, to: Any, at: Any, scale: Any, source: Any, start: Any) -> Any:
    """``to[at:][:WIDTH] += scale * source[start:][:WIDTH]``. numba would take one at a time."""

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), WIDTH)

        def address(array: int, index: int) -> Any:
            data = context.make_array(signature.args[array])(context, code, arguments[array]).data
            return code.bitcast(code.gep(data, [arguments[index]]), vector.as_pointer())

        factor = code.insert_element(vector(None), arguments[2], ir.IntType(32)(0))
        factor = code.shuffle_vector(factor, factor, ir.VectorType(ir.IntType(32), WIDTH)(None))
        term = code.fmul(factor, code.load(address(3, 4), align=4))
        code.store(code.fadd(code.load(address(0, 1), align=4), term), address(0, 1), align=4)

    return numba.void(to, numba.intp, numba.float32, source, numba.intp), emit


@_inlined
def _which_are_set(_: Any, cells: Any, start: Any) -> Any:
    """A bit for each of the 64 bytes from ``start`` on."""

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        data = context.make_array(signature.args[0])(context, code, arguments[0]).data
        block = code.load(
            code.bitcast(code.gep(data, [arguments[1]]), vector.as_pointer()), align=1
        )
        return code.bitcast(code.icmp_unsigned("!=", block, vector(None)), ir.IntType(64))

    return numba.uint64(cells, numba.intp), emit


@compiled(inline="always")
def _find_set(cells: np.ndarray, found: np.ndarray) -> int:
    """List the bytes that are not zero, and return their number."""
    count, whole = 0, len(cells) - len(cells) % 64
    for start in range(0, whole, 64):
        bits = _which_are_set(cells, start)
        while bits:
            found[count] = start + trailing_zeros(bits)  # type: ignore[call-arg]
            bits &= bits - np.uint64(1)
            count += 1
    for cell in range(whole, len(cells)):
        found[count] = cell
        count += cells[cell] != 0
    return count


@compiled(**FAST)
def _forward(
    cells: np.ndarray, places: np.ndarray, columns: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    out = np.empty((len(cells), places[-1, 0] + WIDTH), F32)
    found = np.empty(cells.shape[1] + 1, np.uint32)
    for image in range(len(cells)):
        own, sums = cells[image], out[image]
        sums[:] = 0
        for start in range(0, len(sums), WIDTH):
            _add_scaled(sums, start, F32(1), bias, 0)
        for i in range(_find_set(own, found)):
            cell = found[i]
            _add_scaled(sums, places[cell, 0], F32(own[cell]), columns, places[cell, 1])
        for i in range(len(sums)):
            sums[i] = F32(0) if sums[i] < 0 else sums[i]
    return out


@compiled(**FAST)
def _backward(
    cells: np.ndarray, places: np.ndarray, out: np.ndarray, d_out: np.ndarray, n_weights: int
) -> tuple[np.ndarray, np.ndarray]:
    d_columns, d_bias, d = np.zeros(n_weights, F32), np.zeros(WIDTH, F32), np.empty_like(out[0])
    found = np.empty(cells.shape[1] + 1, np.uint32)
    for image in range(len(cells)):
        own, after, given = cells[image], out[image], d_out[image]
        for i in range(len(d)):
            d[i] = given[i] if after[i] > 0 else F32(0)
        for start in range(0, len(d), WIDTH):
            _add_scaled(d_bias, 0, F32(1), d, start)
        for i in range(_find_set(own, found)):
            cell = found[i]
            _add_scaled(d_columns, places[cell, 1], F32(own[cell]), d, places[cell, 0])
    return d_columns, d_bias
