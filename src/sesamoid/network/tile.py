"""A matrix product, a tile at a time in registers: all the heavy arithmetic of the network.

Numba does not keep a tile in registers by itself. A BLAS would need a copy of a convolution's input for every tap, and
has threads of its own, which could change the sums.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ROWS, LANES = 4, 16
"""A tile's size. Channels going in are a multiple of the first, and those coming out of the second."""


def _tile(_: Any, a: Any, a_at: Any, b: Any, b_at: Any, c: Any, c_at: Any, count: Any) -> Any:
    """Add to each row r of a tile of `c` the sum over t < count of a[r, t] * b[t, :LANES].

    The arrays are flat. `a_at` is (start, row stride, t stride); `b_at` and `c_at` are (start, stride).
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        a, b, c = (context.make_array(signature.args[n])(context, builder, values[n]).data for n in (0, 2, 4))
        a_at, b_at, c_at = (cgutils.unpack_tuple(builder, values[n]) for n in (1, 3, 5))
        lanes, everywhere = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)(None)

        def address(array: Any, at: Any, *indices: Any) -> Any:
            for stride, index in zip(at[1:], indices, strict=True):
                array = builder.gep(array, [builder.mul(stride, index)])
            return builder.gep(array, [at[0]])

        rows = [values[6].type(row) for row in range(ROWS)]
        targets = [builder.bitcast(address(c, c_at, row), lanes.as_pointer()) for row in rows]
        sums = [cgutils.alloca_once_value(builder, builder.load(target, align=4)) for target in targets]
        with cgutils.for_range(builder, values[6]) as loop:
            right = builder.load(builder.bitcast(address(b, b_at, loop.index), lanes.as_pointer()), align=4)
            for row, total in zip(rows, sums, strict=True):
                left = builder.insert_element(lanes(None), builder.load(address(a, a_at, row, loop.index)), rows[0])
                product = builder.fmul(builder.shuffle_vector(left, left, everywhere), right, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for target, total in zip(targets, sums, strict=True):
            builder.store(builder.load(total), target, align=4)

    return types.void(
        a, types.UniTuple(types.intp, 3), b, types.UniTuple(types.intp, 2), c, types.UniTuple(types.intp, 2), types.intp
    ), build


tile: Any = intrinsic(_tile)
