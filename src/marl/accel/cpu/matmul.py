"""A float32 matrix product that compiled kernels can call, with no BLAS and no threads.

numba does not keep a block of sums in vector registers by itself, which is the whole art of a
fast product. So the innermost block is written as LLVM vector instructions, which LLVM maps to
whatever the processor has.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

from marl.core.compiled import compiled


def _block_shape() -> tuple[int, int, int]:
    """Rows, vectors per row and floats per vector, such that the sums fit in registers."""
    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM can't tell on this platform
        features = {}
    if features.get("avx512f"):
        return 4, 4, 16
    return (6, 2, 8) if features.get("avx") else (4, 4, 4)


ROWS, VECTORS, LANES = _block_shape()
DEPTH = 256  # rows of the right factor at a time, so that a strip of it stays in the cache


def _strips(heights: tuple[int, ...], n_vectors: int, lanes: int) -> Any:
    """Makes ``strips(a, b, start, c, j)``, which fills ``c`` from column j on, in whole strips.

    It returns the first column that is left. A strip is filled in blocks of each height in turn.
    """

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        a, b, start, c = _matrices(context, code, signature, arguments[:4])
        with _steps(code, arguments[4], c.shape[1], n_vectors * lanes) as (j, next_column):
            next_row = j.type(0)
            for height in heights:
                with _steps(code, next_row, c.shape[0], height) as (i, next_row):
                    rows = [code.add(i, i.type(row)) for row in range(height)]
                    columns = [code.add(j, j.type(v * lanes)) for v in range(n_vectors)]
                    _block(code, (a, b, start, c), rows, columns, lanes)
        return next_column

    @intrinsic
    def strips(_: Any, a: Any, b: Any, start: Any, c: Any, j: Any) -> Any:
        are_float32 = all(matrix.dtype == numba.float32 for matrix in (a, b, start, c))
        return (numba.intp(a, b, start, c, numba.intp), emit) if are_float32 else None

    return strips


class _Matrix:
    """An array in LLVM code. If it has one row, that row stands for all."""

    def __init__(self, code: Any, array: Any) -> None:
        self._code, self._data = code, array.data
        self.shape = cgutils.unpack_tuple(code, array.shape)
        down, self._across = cgutils.unpack_tuple(code, array.strides)
        is_row = code.icmp_signed("==", self.shape[0], down.type(1))
        self._down = code.select(is_row, down.type(0), down)

    def address(self, row: Any, column: Any, of: Any) -> Any:
        code = self._code
        offset = code.add(code.mul(row, self._down), code.mul(column, self._across))
        return cgutils.pointer_add(code, self._data, offset, of.as_pointer())


def _matrices(context: Any, code: Any, signature: Any, values: Sequence[Any]) -> list[_Matrix]:
    typed = zip(signature.args, values, strict=False)
    return [_Matrix(code, context.make_array(kind)(context, code, value)) for kind, value in typed]


@contextmanager
def _steps(code: Any, first: Any, end: Any, size: int) -> Iterator[tuple[Any, Any]]:
    """A loop over the whole steps that fit. Yields where each starts, and where the last ends."""
    step = end.type(size)
    stop = code.sub(end, code.urem(code.sub(end, first), step))
    with cgutils.for_range_slice(code, first, stop, step) as (index, _):
        yield index, stop


def _block(
    code: Any, matrices: Sequence[_Matrix], rows: list[Any], columns: list[Any], lanes: int
) -> None:
    a, b, start, c = matrices
    vector = ir.VectorType(ir.FloatType(), lanes)
    first_lane_everywhere = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)

    def load(matrix: _Matrix, row: Any) -> list[Any]:
        return [code.load(matrix.address(row, column, vector), align=4) for column in columns]

    sums = [[cgutils.alloca_once_value(code, x) for x in load(start, row)] for row in rows]
    with cgutils.for_range(code, a.shape[1]) as k:
        rights = load(b, k.index)
        for row, own in zip(rows, sums, strict=True):
            left = code.load(a.address(row, k.index, ir.FloatType()))
            left = code.insert_element(vector(None), left, row.type(0))
            left = code.shuffle_vector(left, vector(None), first_lane_everywhere)
            for right, total in zip(rights, own, strict=True):
                term = code.fmul(left, right, flags=["contract"])
                code.store(code.fadd(code.load(total), term, flags=["contract"]), total)
    for row, own in zip(rows, sums, strict=True):
        for column, total in zip(columns, own, strict=True):
            code.store(code.load(total), c.address(row, column, vector), align=4)


_wide = _strips((ROWS, *(height for height in (4, 2, 1) if height < ROWS)), VECTORS, LANES)
_narrow, _eight, _quad, _single = (_strips((8, 4, 1), 1, lanes) for lanes in (LANES, 8, 4, 1))


@compiled(inner=True, no_cfunc_wrapper=False)
def _fill(a: np.ndarray, b: np.ndarray, start: np.ndarray, c: np.ndarray) -> int:
    """Returns 0 if the shapes don't fit."""
    m, n = c.shape
    if a.shape != (m, len(b)) or b.shape[1] != n or start.shape not in ((m, n), (1, n)):
        return 0
    for k in range(0, max(len(b), 1), DEPTH):
        left, right, sums = a[:, k : k + DEPTH], b[k : k + DEPTH], c if k else start
        j = _wide(left, right, sums, c, 0)
        j = _narrow(left, right, sums, c, j)
        j = _eight(left, right, sums, c, j)
        j = _quad(left, right, sums, c, j)
        _single(left, right, sums, c, j)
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


@intrinsic
def _turn_square(_: Any, source: Any, target: Any, i: Any, j: Any) -> Any:
    """``target[j : j + 8, i : i + 8] = source[i : i + 8, j : j + 8].T``, for contiguous rows."""

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        (source, target), (i, j) = _matrices(context, code, signature, arguments[:2]), arguments[2:]
        vector, picks = ir.VectorType(ir.FloatType(), 8), ir.VectorType(ir.IntType(32), 8)
        places = (source.address(code.add(i, i.type(k)), j, vector) for k in range(8))
        rows = [code.load(place, align=4) for place in places]
        halves = picks([0, 8, 1, 9, 2, 10, 3, 11]), picks([4, 12, 5, 13, 6, 14, 7, 15])
        for _ in range(3):  # each riffle moves one bit of the row's number into the column's
            rows = [code.shuffle_vector(*rows[k::4], half) for k in range(4) for half in halves]
        for k, row in enumerate(rows):
            code.store(row, target.address(code.add(j, j.type(k)), i, vector), align=4)

    fits = all(x.dtype == numba.float32 and x.layout == "C" for x in (source, target))
    return (numba.void(source, target, numba.intp, numba.intp), emit) if fits else None


@compiled(inner=True)
def transposed(matrix: np.ndarray, width: int) -> np.ndarray:
    """Padded with zeros to rows of ``width``."""
    m, n = matrix.shape
    out = np.zeros((n, width), np.float32)
    for i in range(0, m - 7, 8):
        for j in range(0, n - 7, 8):
            _turn_square(matrix, out, i, j)  # type: ignore[call-arg]
    for i in range(m):
        for j in range(n - n % 8 if i < m - m % 8 else 0, n):
            out[j, i] = matrix[i, j]
    return out


@compiled(inner=True)
def add_rows(rows: np.ndarray, total: np.ndarray) -> None:
    """``total += rows.sum(0)``, as a product with ones, whose sums stay in registers."""
    add_product(np.ones((1, len(rows)), np.float32), rows, total.reshape(1, -1))
