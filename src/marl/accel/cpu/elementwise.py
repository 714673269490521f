"""Equations on single numbers, as one pass of LLVM vector instructions over whole arrays.

numba would vectorise such a loop only over a few arrays, and takes long to compile it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils

from marl.accel.cpu.vectors import LANES, steps
from marl.core.compiled import emitted

WIDTH = 2 * LANES  # several vectors at once, as each instruction waits for the one before


class Floats:
    """A vector of float32 in the code that is being written. Numbers mix with it."""

    def __init__(self, code: Any, value: Any) -> None:
        self._code, self.value = code, value

    def __add__(self, other: "Floats | float") -> "Floats":
        return self._with("fadd", other)

    def __sub__(self, other: "Floats | float") -> "Floats":
        return self._with("fsub", other)

    def __mul__(self, other: "Floats | float") -> "Floats":
        return self._with("fmul", other)

    def __truediv__(self, other: "Floats") -> "Floats":
        return self._with("fdiv", other)

    def __rsub__(self, other: float) -> "Floats":
        return Floats(self._code, self._like(other)) - self

    __radd__, __rmul__ = __add__, __mul__

    def where(
        self, test: str, bound: float, then: "Floats | float", otherwise: "Floats | float"
    ) -> "Floats":
        """As in ``x.where("<", 0, ...)``. NaN passes no test."""
        passes = self._code.fcmp_ordered(test, self.value, self._like(bound))
        return Floats(self._code, self._code.select(passes, *map(self._like, (then, otherwise))))

    def shifted(self, bits: int) -> "Floats":
        """With its bits moved to the left."""
        code, whole = self._code, ir.VectorType(ir.IntType(32), self.value.type.count)
        moved = code.shl(code.bitcast(self.value, whole), whole([bits] * whole.count))
        return Floats(code, code.bitcast(moved, self.value.type))

    def _with(self, operation: str, other: "Floats | float") -> "Floats":
        result = getattr(self._code, operation)(self.value, self._like(other), flags=["contract"])
        return Floats(self._code, result)

    def _like(self, x: "Floats | float") -> Any:
        kind = self.value.type
        return x.value if isinstance(x, Floats) else kind([float(x)] * kind.count)


def elementwise(equation: Callable[..., Sequence[Floats]]) -> Any:
    """Kernels call it as ``f((inputs, ...), (outputs, ...))``, with contiguous arrays.

    None may be smaller than the first output. An output may be one of the inputs.
    """

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        def arrays(kinds: Any, values: Any) -> list[Any]:
            typed = zip(kinds, cgutils.unpack_tuple(code, values), strict=True)
            return [context.make_array(kind)(context, code, value) for kind, value in typed]

        def place(array: Any, j: Any, width: int) -> Any:
            vector = ir.VectorType(ir.FloatType(), width)
            return code.bitcast(code.gep(array.data, [j]), vector.as_pointer())

        inputs, outputs = map(arrays, signature.args, arguments)
        size = outputs[0].nitems
        done = size.type(0)
        for width in (WIDTH, 1):
            with steps(code, done, size, width) as (j, done):
                given = [Floats(code, code.load(place(x, j, width), align=4)) for x in inputs]
                for output, result in zip(outputs, equation(*given), strict=True):
                    code.store(result.value, place(output, j, width), align=4)

    def typer(_: Any, inputs: Any, outputs: Any) -> Any:
        fit = all(x.dtype == numba.float32 and x.layout == "C" for x in (*inputs, *outputs))
        return (numba.void(inputs, outputs), emit) if fit else None

    return emitted(typer, equation)
