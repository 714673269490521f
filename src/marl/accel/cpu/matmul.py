"""A float32 matrix product that compiled kernels can call, with no BLAS and no threads.

About half of what leaves a ReLU is zero, and a wide product passes over such zeros in its left
factor. The other terms are added in the same order, so finite numbers give the same sums.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils

from marl.accel.cpu.arrays import CACHE_LINE, empty
from marl.accel.cpu.vectors import (
    LANES,
    SPARSE_WIDTH,
    WINDOW,
    are_matrices,
    count_nonzeros,
    eight,
    narrow,
    quad,
    single,
    sparse_strip,
    turn_square,
    wide,
)
from marl.core.compiled import compiled, emitted

DEPTH = 256  # rows of the right factor at a time, so that a strip of it stays in the cache
CROWDED = 512  # rows that lie a multiple of so many bytes apart compete for a few cache lines
DENSEST = 0.65  # with more that is not zero, reading b for each row costs what skipping saves


@compiled(inner=True, forceinline=True)
def _is_worth_skipping(a: np.ndarray, b: np.ndarray) -> bool:
    """The zeros of ``a`` in a product with ``b``, judging by a few of its rows."""
    is_aligned = (np.int64(b.ctypes.data) | b.strides[0]) % (4 * LANES) == 0
    if not is_aligned or b.shape[1] < SPARSE_WIDTH or a.shape[1] < WINDOW or a.strides[1] != 4:
        return False
    rows, count = range(0, len(a), len(a) // 8 + 1), 0
    for i in rows:
        count += count_nonzeros(a, i)
    return count < DENSEST * WINDOW * len(rows)


@compiled(inner=True, no_cfunc_wrapper=False, _nrt=False)
def _fill(a: np.ndarray, b: np.ndarray, start: np.ndarray, c: np.ndarray) -> int:
    """Returns 0 if the shapes don't fit."""
    (m, n), depth = c.shape, len(b)
    if a.shape != (m, depth) or b.shape[1] != n or start.shape not in ((m, n), (1, n)):
        return 0
    done = n - n % SPARSE_WIDTH if _is_worth_skipping(a, b) else 0
    n_windows = -(-depth // WINDOW)
    for j in range(0, done, SPARSE_WIDTH):
        for w in range(n_windows):
            first, end = depth * w // n_windows, depth * (w + 1) // n_windows
            sparse_strip(a, b, c if w else start, c, j, first, end)
    for k in range(0, max(depth, 1), DEPTH):
        left, right, sums = a[:, k : k + DEPTH], b[k : k + DEPTH], c if k else start
        j = wide(left, right, sums, c, done)
        j = narrow(left, right, sums, c, j)
        j = eight(left, right, sums, c, j)
        j = quad(left, right, sums, c, j)
        single(left, right, sums, c, j)
    return 1


_MATRICES = (numba.types.Array(numba.float32, 2, "A", readonly=True),) * 4
_SYMBOL = "marl_fill"


def _publish_fill() -> None:
    """All callers share this one copy, whatever their layouts. numba would build another in each.

    It is compiled now, since callers that come from the cache expect its symbol to be there.
    """
    kernel: Any = _fill
    kernel.compile(numba.intp(*_MATRICES))
    result = kernel.overloads[_MATRICES]
    name = result.fndesc.llvm_cfunc_wrapper_name
    binding.add_symbol(_SYMBOL, result.library.get_pointer_to_function(name))


_publish_fill()


def _call_fill(context: Any, code: Any, _: Any, values: Sequence[Any]) -> None:
    kind = ir.FunctionType(context.get_value_type(numba.intp), [x.type for x in values])
    fits = code.call(cgutils.get_or_insert_function(code.module, kind, _SYMBOL), values)
    with cgutils.if_unlikely(code, cgutils.is_null(code, fits)):
        complaint = "A layer's inputs are not as wide as its weights."
        context.call_conv.return_user_exc(code, ValueError, (complaint,))


@emitted
def product(_: Any, a: Any, b: Any, start: Any, c: Any) -> Any:
    """``c = start + a @ b`` for ``[M, K]``, ``[K, N]``, ``[M or 1, N]`` and ``[M, N]``.

    ``a`` may have any strides, so a transpose is free; the others need contiguous rows.
    """
    return (numba.void(*_MATRICES), _call_fill) if are_matrices(a, b, start, c) else None


@emitted
def add_product(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``c += a @ b``."""

    def emit(context: Any, code: Any, signature: Any, values: Sequence[Any]) -> None:
        _call_fill(context, code, signature, [*values, values[-1]])

    return (numba.void(*_MATRICES[:3]), emit) if are_matrices(a, b, c) else None


@compiled(inner=True)
def transpose(matrix: np.ndarray, out: np.ndarray) -> None:
    """Zeros pad the rows of ``out``, if they are longer."""
    m, n = matrix.shape
    has_squares = min(m, n) >= 8
    for i in range(0, m * has_squares, 8):
        for j in range(0, n, 8):
            turn_square(matrix, out, min(i, m - 8), min(j, n - 8))  # the last ones overlap
    for j in range(n):
        for i in range(m * has_squares, out.shape[1]):
            out[j, i] = matrix[i, j] if i < m else 0


@compiled(inner=True)
def transposed(matrix: np.ndarray, width: int) -> np.ndarray:
    out = empty((matrix.shape[1], width), np.float32)
    transpose(matrix, out)
    return out


@compiled(inner=True)
def turned(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``a.T``, for a product with ``b``: a copy if that has zeros to skip, or a is crowded."""
    is_quicker = a.strides[0] % CROWDED == 0 or _is_worth_skipping(a, b)
    return transposed(a, len(a)) if len(a) >= WINDOW and is_quicker else a.T


@compiled(inner=True)
def columns_of(weight: np.ndarray, width: int) -> np.ndarray:
    """``transposed``, as the right factor of many products: its rows are never crowded."""
    return transposed(weight, _roomy(width))[:, :width]


@compiled(inner=True)
def rows_of(weight: np.ndarray) -> np.ndarray:
    """The same, untransposed."""
    m, n = weight.shape
    rows = empty((m, _roomy(n)), np.float32)
    for i in range(m):
        for j in range(n):
            rows[i, j] = weight[i, j]
    return rows[:, :n]


@compiled(inner=True, forceinline=True)
def _roomy(width: int) -> int:
    return width + CACHE_LINE // 4 * (4 * width % CROWDED == 0)


@compiled(inner=True)
def add_rows(rows: np.ndarray, total: np.ndarray) -> None:
    """``total += rows.sum(0, keepdims=True)``, as a product, whose sums stay in registers."""
    ones = empty((1, len(rows)), np.float32)
    for i in range(len(rows)):
        ones[0, i] = 1
    add_product(ones, rows, total)
