"""A float32 matrix product that compiled kernels can call, with no BLAS and no threads.

About half of what leaves a ReLU is zero, and a wide product passes over such zeros in its left
factor. The other terms are added in the same order, so finite numbers give the same sums.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

from marl.accel.cpu.vectors import (
    LANES,
    SPARSE_WIDTH,
    WINDOW,
    count_nonzeros,
    eight,
    narrow,
    quad,
    single,
    sparse_strip,
    turn_square,
    wide,
)
from marl.core.compiled import compiled

DEPTH = 256  # rows of the right factor at a time, so that a strip of it stays in the cache
DENSEST = 0.65  # with more that is not zero, reading b for each row costs what skipping saves
CACHE_LINE = 64


@compiled(inner=True)
def aligned(n_rows: int, width: int) -> np.ndarray:
    """An empty matrix that starts on a cache line, so that no vector need lie across two."""
    room = np.empty(n_rows * width + CACHE_LINE // 4, np.float32)
    first = -np.int64(room.ctypes.data) % CACHE_LINE // 4
    return room[first : first + n_rows * width].reshape(n_rows, width)


@compiled(inner=True, forceinline=True)
def _is_worth_skipping(a: np.ndarray, b: np.ndarray) -> bool:
    """The zeros of ``a`` in a product with ``b``, judging by a few of its rows."""
    is_aligned = (np.int64(b.ctypes.data) | b.strides[0]) % (4 * LANES) == 0
    if not is_aligned or b.shape[1] < SPARSE_WIDTH or a.shape[1] < WINDOW or a.strides[1] != 4:
        return False
    rows, count = range(0, len(a), len(a) // 8 + 1), 0
    for i in rows:
        count += count_nonzeros(a, i)  # type: ignore[call-arg]
    return count < DENSEST * WINDOW * len(rows)


@compiled(inner=True, no_cfunc_wrapper=False)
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
            sparse_strip(a, b, c if w else start, c, j, first, end)  # type: ignore[call-arg]
    for k in range(0, max(depth, 1), DEPTH):
        left, right, sums = a[:, k : k + DEPTH], b[k : k + DEPTH], c if k else start
        j = wide(left, right, sums, c, done)
        j = narrow(left, right, sums, c, j)
        j = eight(left, right, sums, c, j)
        j = quad(left, right, sums, c, j)
        single(left, right, sums, c, j)
    return 1


def _by_symbol(kernel: Any, arguments: tuple[Any, ...]) -> Any:
    """A call of one copy of ``kernel``, for any layouts. numba would build another in each caller.

    It is compiled now, since callers that come from the cache expect its symbol to be there.
    """
    symbol, signature = f"marl{kernel.__name__}", numba.intp(*arguments)
    kernel.compile(signature)
    result = kernel.overloads[arguments]
    name = result.fndesc.llvm_cfunc_wrapper_name
    binding.add_symbol(symbol, result.library.get_pointer_to_function(name))

    def emit(context: Any, code: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(context.get_value_type(numba.intp), [x.type for x in values])
        return code.call(cgutils.get_or_insert_function(code.module, kind, symbol), values)

    return intrinsic(lambda _, a, b, start, c: (signature, emit))


_filled = _by_symbol(_fill, (numba.types.Array(numba.float32, 2, "A", readonly=True),) * 4)


@compiled()
def product(a: np.ndarray, b: np.ndarray, start: np.ndarray, c: np.ndarray) -> None:
    """``c = start + a @ b`` for ``[M, K]``, ``[K, N]``, ``[M or 1, N]`` and ``[M, N]``.

    ``a`` may have any strides, so a transpose is free; the others need contiguous rows.
    """
    if not _filled(a, b, start, c):
        raise ValueError("A layer's inputs are not as wide as its weights.")


@compiled(forceinline=True)
def add_product(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """``c += a @ b``."""
    product(a, b, c, c)


@compiled(inner=True)
def transpose(matrix: np.ndarray, out: np.ndarray) -> None:
    """Zeros pad the rows of ``out``, if they are longer."""
    m, n = matrix.shape
    for i in range(0, m - 7, 8):
        for j in range(0, n - 7, 8):
            turn_square(matrix, out, i, j)  # type: ignore[call-arg]
    for j in range(n):
        for i in range(m - m % 8 if j < n - n % 8 else 0, out.shape[1]):
            out[j, i] = matrix[i, j] if i < m else 0


@compiled(inner=True)
def transposed(matrix: np.ndarray, width: int) -> np.ndarray:
    out = aligned(matrix.shape[1], width)
    transpose(matrix, out)
    return out


@compiled(inner=True)
def turned(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``a.T``, for a product with ``b``: a copy if that lets the product skip zeros."""
    return transposed(a, len(a)) if len(a) >= WINDOW and _is_worth_skipping(a, b) else a.T


@compiled(inner=True)
def add_rows(rows: np.ndarray, total: np.ndarray) -> None:
    """``total += rows.sum(0)``, as a product with ones, whose sums stay in registers."""
    add_product(np.ones((1, len(rows)), np.float32), rows, total.reshape(1, -1))
