"""Moving vectors between arrays and registers, and bringing arrays to the cache.

`load` and `store` reach along an array's last axis. Past its end a load gives zeros and a store
does nothing, so any width will do. The other indices are checked only under NUMBA_BOUNDSCHECK=1.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from stepwell.kernels.vectors import FLOAT, INT, LANES, Array, Vector, call_llvm, full, inlined


def _access(
    context: Any, builder: ir.IRBuilder, kinds: Any, values: Any, lanes: int
) -> tuple[ir.Value, ir.Value, Callable[[], ir.Value]]:
    """The address, whether every lane is inside the array, and a way to tell which are."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for kind, value in zip(kinds[1], cgutils.unpack_tuple(builder, values[1]), strict=True)
    ]
    *sides, width = cgutils.unpack_tuple(builder, array.shape)
    address = cgutils.get_item_pointer(context, builder, kinds[0], array, index, wraparound=False)
    for at, side in zip(index, sides, strict=False) if numba.config.BOUNDSCHECK else ():
        cgutils.do_boundscheck(context, builder, at, side)
    left = builder.sub(width, index[-1])
    is_whole = builder.icmp_signed(">=", left, left.type(lanes))

    def inside() -> ir.Value:
        count = call_llvm(builder, "smax.i64", left.type, left, left.type(0))
        bits = builder.trunc(builder.not_(builder.shl(left.type(-1), count)), ir.IntType(lanes))
        return builder.bitcast(bits, ir.VectorType(ir.IntType(1), lanes))

    return builder.bitcast(address, ir.VectorType(FLOAT, lanes).as_pointer()), is_whole, inside


@extending.intrinsic
def load_like(_: Any, like: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        address, is_whole, inside = _access(
            context, builder, (array, index), values[1:], like.lanes
        )
        result = cgutils.alloca_once(builder, like.llvm)
        with builder.if_else(is_whole, likely=True) as (whole, partly):
            with whole:
                builder.store(builder.load(address, align=4), result)
            with partly:
                masked = (address, INT(4), inside(), like.llvm(None))
                name = f"masked.load.v{like.lanes}f32.p0"
                builder.store(call_llvm(builder, name, like.llvm, *masked), result)
        return builder.load(result)

    return like(like, array, index), emit


@inlined
def load(array: Array, index: tuple[int, ...]) -> Vector:
    return load_like(full(0), array, index)


@extending.intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        address, is_whole, inside = _access(
            context, builder, (array, index), values[:2], vector.lanes
        )
        with builder.if_else(is_whole, likely=True) as (whole, partly):
            with whole:
                builder.store(values[2], address, align=4)
            with partly:
                name = f"masked.store.v{vector.lanes}f32.p0"
                call_llvm(builder, name, ir.VoidType(), values[2], address, INT(4), inside())

    return types.void(array, index, vector), emit


@inlined
def add_to(array: Array, index: tuple[int, ...], vector: Vector) -> None:
    store(array, index, load(array, index) + vector)


@inlined
def flat(array: Array) -> Array:
    """Of an array with no gaps."""
    return numba.carray(_start_of(array), array.size)


@inlined
def clear(array: Array) -> None:
    for at in range(0, array.size, LANES):
        store(flat(array), (at,), full(0))


@extending.intrinsic
def _start_of(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@extending.intrinsic(prefer_literal=True)
def on_stack(_: Any, size: Any) -> Any:
    """Room for a constant number of bytes, until the caller returns."""

    def emit(context: Any, builder: ir.IRBuilder, *_: Any) -> ir.Value:
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(cgutils.int8_t, size.literal_value))
        room.align = 4 * LANES
        return builder.bitcast(room, cgutils.voidptr_t)

    return types.voidptr(size), emit


@inlined
def fetch_next(band: Array, done: int, pace: int) -> None:
    """Prefetch the band that follows, in order, while this one is read across its rows."""
    for at in range(pace if band.size else 0):
        prefetch(band, 4 * (band.size + done * pace + at * LANES))


@extending.intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start bringing the memory so many bytes into `array` to the cache. Any offset is safe."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        start = context.make_array(array)(context, builder, values[0]).data
        address = cgutils.pointer_add(builder, start, values[1], cgutils.voidptr_t)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), address, INT(0), INT(2), INT(1))

    return types.void(array, types.intp), emit
