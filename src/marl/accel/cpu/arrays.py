"""``empty`` and ``zeros`` for compiled kernels. The shape is always a tuple.

These start on a cache line, so that no vector need lie across two; numba's own start on half of
one. And they cost no compiling, where numba compiles its own again for each rank and type.
"""

from itertools import accumulate
from typing import Any

import numba
from numba.core import cgutils
from numba.core.typing import signature
from numba.np.arrayobj import populate_array

from marl.core.compiled import emitted

CACHE_LINE = 64


def _allocator(clears: bool) -> Any:
    def emit(context: Any, code: Any, types: Any, arguments: Any) -> Any:
        kind, shape = types.return_type, cgutils.unpack_tuple(code, arguments[0])
        item = context.get_data_type(kind.dtype)
        item_size = context.get_constant(numba.intp, context.get_abi_sizeof(item))
        n_bytes, *strides = [*accumulate(shape[::-1], code.mul, initial=item_size)][::-1]
        memory = context.nrt.meminfo_alloc_aligned(code, n_bytes, CACHE_LINE)
        data = context.nrt.meminfo_data(code, memory)
        if clears:
            cgutils.memset(code, data, n_bytes, 0)
        array = context.make_array(kind)(context, code)
        populate_array(
            array, code.bitcast(data, item.as_pointer()), shape, strides, item_size, memory
        )
        return array._getvalue()

    @emitted
    def allocate(_: Any, shape: Any, dtype: Any) -> Any:
        kind = numba.types.Array(dtype.instance_type, len(shape), "C")
        return signature(kind, numba.types.UniTuple(numba.intp, len(shape)), dtype), emit

    return allocate


empty, zeros = _allocator(clears=False), _allocator(clears=True)
