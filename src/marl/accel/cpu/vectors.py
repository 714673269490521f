"""The innermost loops of a matrix product, as LLVM vector instructions.

numba does not keep a block of sums in vector registers by itself, which is the whole art of a
fast product. LLVM maps these to whatever the processor has.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils

from marl.core.compiled import emitted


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
WINDOW = 64  # columns of a left factor whose zeros are marked in one integer
SPARSE_WIDTH = 8 * LANES  # with fewer sums, each would wait for its own last addition
_RIFFLE = (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)


def are_matrices(*types: Any) -> bool:
    """numba would hand over an array of any other type as if it were of float32."""
    return all(kind.dtype == numba.float32 and kind.ndim == 2 for kind in types)


def _strips(heights: tuple[int, ...], n_vectors: int, lanes: int) -> Any:
    """Makes ``strips(a, b, start, c, j)``, which fills ``c`` from column j on, in whole strips.

    It returns the first column that is left. A strip is filled in blocks of each height in turn.
    """

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        a, b, start, c = _matrices(context, code, signature, arguments[:4])
        with steps(code, arguments[4], c.shape[1], n_vectors * lanes) as (j, next_column):
            next_row = j.type(0)
            for height in heights:
                with steps(code, next_row, c.shape[0], height) as (i, next_row):
                    rows = [code.add(i, i.type(row)) for row in range(height)]
                    columns = [code.add(j, j.type(v * lanes)) for v in range(n_vectors)]
                    sums = _Sums(code, (a, b, start, c), rows, columns, lanes)
                    with cgutils.for_range(code, a.shape[1]) as k:
                        sums.add(k.index)
                    sums.store()
        return next_column

    @emitted
    def strips(_: Any, a: Any, b: Any, start: Any, c: Any, j: Any) -> Any:
        return (
            (numba.intp(a, b, start, c, numba.intp), emit) if are_matrices(a, b, start, c) else None
        )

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
        """Of a float, or of a vector: then the row is contiguous, which spares registers."""
        code, across = self._code, column.type(4) if isinstance(of, ir.VectorType) else self._across
        offset = code.add(code.mul(row, self._down), code.mul(column, across))
        return cgutils.pointer_add(code, self._data, offset, of.as_pointer())


def _matrices(context: Any, code: Any, signature: Any, values: Sequence[Any]) -> list[_Matrix]:
    typed = zip(signature.args, values, strict=False)
    return [_Matrix(code, context.make_array(kind)(context, code, value)) for kind, value in typed]


@contextmanager
def steps(code: Any, first: Any, end: Any, size: int) -> Iterator[tuple[Any, Any]]:
    """A loop over the whole steps that fit. Yields where each starts, and where the last ends."""
    step = end.type(size)
    stop = code.sub(end, code.urem(code.sub(end, first), step))
    with cgutils.for_range_slice(code, first, stop, step) as (index, _):
        yield index, stop


class _Sums:
    """A block of ``c``, in registers from ``start`` until it is stored."""

    def __init__(
        self,
        code: Any,
        matrices: Sequence[_Matrix],
        rows: list[Any],
        columns: list[Any],
        lanes: int,
    ) -> None:
        self._code, self._rows, self._columns = code, rows, columns
        self._a, self._b, start, self._c = matrices
        self._vector = ir.VectorType(ir.FloatType(), lanes)
        self._sums = [
            [cgutils.alloca_once_value(code, x) for x in self._load(start, i)] for i in rows
        ]

    def add(self, k: Any) -> None:
        """Column k of ``a`` times row k of ``b``."""
        code, vector, rights = self._code, self._vector, self._load(self._b, k)
        first_lane_everywhere = ir.Constant(ir.VectorType(ir.IntType(32), vector.count), None)
        for row, own in zip(self._rows, self._sums, strict=True):
            left = code.load(self._a.address(row, k, ir.FloatType()))
            left = code.insert_element(vector(None), left, row.type(0))
            left = code.shuffle_vector(left, vector(None), first_lane_everywhere)
            for right, total in zip(rights, own, strict=True):
                term = code.fmul(left, right, flags=["contract"])
                code.store(code.fadd(code.load(total), term, flags=["contract"]), total)

    def store(self) -> None:
        for row, own in zip(self._rows, self._sums, strict=True):
            for column, total in zip(self._columns, own, strict=True):
                place = self._c.address(row, column, self._vector)
                self._code.store(self._code.load(total), place, align=4)

    def _load(self, matrix: _Matrix, row: Any) -> list[Any]:
        places = (matrix.address(row, column, self._vector) for column in self._columns)
        return [self._code.load(place, align=4) for place in places]


wide = _strips((ROWS, *(height for height in (4, 3, 2, 1) if height < ROWS)), VECTORS, LANES)
narrow, eight, quad, single = (_strips((8, 4, 1), 1, lanes) for lanes in (LANES, 8, 4, 1))


def _nonzeros(code: Any, a: _Matrix, row: Any, column: Any) -> Any:
    """A bit for each of a window's values, set unless it is zero."""
    window = ir.VectorType(ir.FloatType(), WINDOW)
    values = code.load(a.address(row, column, window), align=4)
    return code.bitcast(code.fcmp_unordered("!=", values, window(None)), ir.IntType(WINDOW))


@emitted
def count_nonzeros(_: Any, a: Any, i: Any) -> Any:
    """In ``a[i, :WINDOW]``, for contiguous rows."""

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        (a,), i = _matrices(context, code, signature, arguments[:1]), arguments[1]
        return code.ctpop(_nonzeros(code, a, i, i.type(0)))

    return (numba.int64(a, numba.int64), emit) if are_matrices(a) else None


@emitted
def sparse_strip(_: Any, a: Any, b: Any, start: Any, c: Any, j: Any, first: Any, end: Any) -> Any:
    """``c = start + a[:, first:end] @ b[first:end]`` in ``SPARSE_WIDTH`` columns from j on.

    It passes over a's zeros. a's rows are contiguous and at least a window long, and 1 to
    ``WINDOW`` of its columns lie between ``first`` and ``end``.
    """

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        matrices, (j, first, end) = (
            _matrices(context, code, signature, arguments[:4]),
            arguments[4:],
        )
        a, number = matrices[0], j.type
        columns = [code.add(j, number(offset)) for offset in range(0, SPARSE_WIDTH, LANES)]
        last = code.sub(a.shape[1], number(WINDOW))  # a later window would reach past the row
        window = code.select(code.icmp_signed("<", first, last), first, last)
        wanted = code.lshr(number(-1), code.sub(number(WINDOW), code.sub(end, first)))

        def marks(row: Any) -> Any:
            bits = code.lshr(_nonzeros(code, a, row, window), code.sub(first, window))
            return code.and_(bits, wanted)

        # Marks take long to come, so they are found a row ahead. LLVM would undo that if it could
        # tell which of the two places a row reads.
        both = cgutils.alloca_once(code, ir.IntType(WINDOW), 2)

        def place(row: Any) -> Any:
            return code.gep(both, [code.and_(row, number(1))])

        code.store(marks(number(0)), both)
        with cgutils.for_range(code, a.shape[0]) as i:
            bits, below = code.load(place(i.index)), code.add(i.index, number(1))
            is_last = code.icmp_signed("==", below, a.shape[0])
            code.store(marks(code.select(is_last, i.index, below)), place(below))
            sums = _Sums(code, matrices, [i.index], columns, LANES)
            with _set_bits(code, bits) as k:
                sums.add(code.add(first, k))
            sums.store()

    return (
        (numba.void(a, b, start, c, *[numba.int64] * 3), emit)
        if are_matrices(a, b, start, c)
        else None
    )


@contextmanager
def _set_bits(code: Any, bits: Any) -> Iterator[Any]:
    """A loop over their places, from the lowest."""
    left = cgutils.alloca_once_value(code, bits)
    with cgutils.for_range(code, code.ctpop(bits)):
        now = code.load(left)
        yield code.cttz(now, cgutils.true_bit)
        code.store(code.and_(now, code.sub(now, now.type(1))), left)


@emitted
def turn_square(_: Any, source: Any, target: Any, i: Any, j: Any) -> Any:
    """``target[j : j + 8, i : i + 8] = source[i : i + 8, j : j + 8].T``, for contiguous rows."""

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        (source, target), (i, j) = _matrices(context, code, signature, arguments[:2]), arguments[2:]
        four = ir.VectorType(ir.FloatType(), 4)

        def mixed(x: Any, y: Any, *picks: int) -> Any:
            return code.shuffle_vector(x, y, ir.VectorType(ir.IntType(32), 8)(picks))

        for left in (0, 4):
            column = code.add(j, j.type(left))
            places = (source.address(code.add(i, i.type(k)), column, four) for k in range(8))
            fours = [code.load(place, align=4) for place in places]
            # Two squares of four side by side, since a move between a vector's halves is slow.
            rows = [mixed(*fours[k::4], *range(8)) for k in range(4)]
            for _ in range(2):  # each riffle moves one bit of the row's number into the column's
                rows = [mixed(*rows[k::2], *half) for k in range(2) for half in _RIFFLE]
            for k, row in enumerate(rows):
                place = target.address(code.add(column, j.type(k)), i, row.type)
                code.store(row, place, align=4)

    fits = are_matrices(source, target) and source.layout == target.layout == "C"
    return (numba.void(source, target, numba.intp, numba.intp), emit) if fits else None
