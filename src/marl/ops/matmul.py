"""A float32 matrix product that compiled kernels can call, with no BLAS and no threads.

numba does not keep a block of sums in vector registers by itself, which is the whole art of a
fast product. So the innermost block is written as LLVM vector instructions, which LLVM maps to
whatever the processor has.
"""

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


def _block(n_rows: int, n_vectors: int, lanes: int) -> Any:
    """Makes ``block(a, b, c, i, j)``, which adds to the block of ``c`` that starts at (i, j)."""
    vector = ir.VectorType(ir.FloatType(), lanes)
    first_lane_everywhere = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
    cells = [(row, column) for row in range(n_rows) for column in range(n_vectors)]

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        a, b, c = (
            context.make_array(kind)(context, code, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        i, j = arguments[3:]

        def address(array: Any, row: Any, column: Any, of: Any) -> Any:
            strides = cgutils.unpack_tuple(code, array.strides)
            offset = code.add(code.mul(row, strides[0]), code.mul(column, strides[1]))
            return cgutils.pointer_add(code, array.data, offset, of.as_pointer())

        rows = [code.add(i, i.type(row)) for row in range(n_rows)]
        columns = [code.add(j, j.type(column * lanes)) for column in range(n_vectors)]
        homes = {(r, v): address(c, rows[r], columns[v], vector) for r, v in cells}
        sums = {k: cgutils.alloca_once_value(code, code.load(homes[k], align=4)) for k in cells}
        with cgutils.for_range(code, code.extract_value(a.shape, 1)) as k:
            right = [code.load(address(b, k.index, at, vector), align=4) for at in columns]
            for r, row in enumerate(rows):
                left = code.load(address(a, row, k.index, ir.FloatType()))
                left = code.insert_element(vector(None), left, i.type(0))
                left = code.shuffle_vector(left, vector(None), first_lane_everywhere)
                for v in range(n_vectors):
                    product = code.fmul(left, right[v], flags=["contract"])
                    total = code.fadd(code.load(sums[r, v]), product, flags=["contract"])
                    code.store(total, sums[r, v])
        for cell in cells:
            code.store(code.load(sums[cell]), homes[cell], align=4)

    @intrinsic
    def block(_: Any, a: Any, b: Any, c: Any, i: Any, j: Any) -> Any:
        return numba.void(a, b, c, numba.intp, numba.intp), emit

    return block


_wide, _wide_row = _block(ROWS, VECTORS, LANES), _block(1, VECTORS, LANES)
_narrow, _narrow_row = _block(2 * ROWS, 1, LANES), _block(1, 1, LANES)
_quad, _quad_row = _block(2 * ROWS, 1, 4), _block(1, 1, 4)
_single, _single_row = _block(2 * ROWS, 1, 1), _block(1, 1, 1)


@compiled()
def add_product(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """``c += a @ b`` for ``[M, K]``, ``[K, N]`` and ``[M, N]``.

    ``a`` may have any strides, so a transpose is free; ``b`` and ``c`` need contiguous rows.
    """
    m, n = c.shape
    if a.shape != (m, len(b)) or b.shape[1] != n:
        raise ValueError("A layer's inputs are not as wide as its weights.")
    j = 0
    while j + VECTORS * LANES <= n:
        for i in range(0, m - ROWS + 1, ROWS):
            _wide(a, b, c, i, j)
        for i in range(m - m % ROWS, m):
            _wide_row(a, b, c, i, j)
        j += VECTORS * LANES
    while j < n:
        width = LANES if j + LANES <= n else 4 if j + 4 <= n else 1
        for i in range(0, m - 2 * ROWS + 1, 2 * ROWS):
            if width == LANES:
                _narrow(a, b, c, i, j)
            elif width == 4:
                _quad(a, b, c, i, j)
            else:
                _single(a, b, c, i, j)
        for i in range(m - m % (2 * ROWS), m):
            if width == LANES:
                _narrow_row(a, b, c, i, j)
            elif width == 4:
                _quad_row(a, b, c, i, j)
            else:
                _single_row(a, b, c, i, j)
        j += width
