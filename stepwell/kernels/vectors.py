"""A vector register of floats, as a type for Numba, which vectorises few of these loops itself.

`load` and `store` reach along an array's last axis. Past its end a load gives zeros and a store
does nothing, so any width will do. The other indices are checked only under NUMBA_BOUNDSCHECK=1.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

Array: TypeAlias = Any
Vector: TypeAlias = Any

FEATURES = numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
LANES = 16 if "+avx512f" in FEATURES else 8
# Kernels raise nothing, and Python never calls them.
OPTIONS: Any = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled: Any = numba.njit(forceinline=False, **OPTIONS)
inlined: Any = numba.njit(forceinline=True, **OPTIONS)

FLOAT, INT = ir.FloatType(), ir.IntType(32)


def in_whole_vectors(width: int) -> int:
    return -(-width // LANES) * LANES


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes, self.llvm = lanes, ir.VectorType(FLOAT, lanes)
        super().__init__(f"Vector{lanes}")


@extending.register_model(VectorType)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, kind.llvm)


SINGLE = VectorType(LANES)


def _repeated(builder: ir.IRBuilder, value: ir.Value, lanes: int) -> ir.Value:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT, lanes)(None))


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values, fastmath=("reassoc",) * ("reduce" in name))


def _lanewise(
    arity: int, emit: Callable[..., ir.Value], function: Any = None, result: Any = None
) -> Any:
    """Define a function of vectors, among which a number stands for a vector full of it."""
    is_operator, function = function is not None, function or (lambda *_: None)

    def result_of(*kinds: Any) -> Any:
        vector = next((kind for kind in kinds if isinstance(kind, VectorType)), None)
        return vector if is_operator else result or vector or SINGLE

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        lanes = getattr(signature.return_type, "lanes", LANES)
        vectors = [
            value
            if isinstance(kind, VectorType)
            else _repeated(builder, context.cast(builder, value, kind, types.float32), lanes)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *vectors)

    typers = {
        1: lambda a: result_of(a),
        2: lambda a, b: result_of(a, b),
        3: lambda a, b, c: result_of(a, b, c),
        4: lambda a, b, c, d: result_of(a, b, c, d),
    }
    extending.type_callable(function)(lambda _: typers[arity])
    mixed = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]
    for kinds in mixed if is_operator else [[types.Any] * arity]:
        extending.lower_builtin(function, *kinds)(lower)
    return function


def _arithmetic(instruction: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _lanewise(2, _arithmetic(_instruction), getattr(operator, _prefix + _name))


def _built_in(name: str) -> Callable[..., ir.Value]:
    return lambda builder, *x: _call(builder, f"{name}.v{x[0].type.count}f32", x[0].type, *x)


def _total(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _call(builder, f"vector.reduce.fadd.v{LANES}f32", FLOAT, FLOAT(0), x)


def _power_of_two(builder: ir.IRBuilder, whole: ir.Value) -> ir.Value:
    integers = ir.VectorType(INT, whole.type.count)
    exponent = builder.add(builder.fptosi(whole, integers), integers(127))
    return builder.bitcast(builder.shl(exponent, integers(23)), whole.type)


full = _lanewise(1, lambda _, x: x)
double, quadruple = (_lanewise(1, lambda _, x: x, result=VectorType(n * LANES)) for n in (2, 4))
sqrt, absolute, rounded = (_lanewise(1, _built_in(name)) for name in ("sqrt", "fabs", "rint"))
multiply_add = _lanewise(3, _built_in("fmuladd"))
total = _lanewise(1, _total, result=types.float32)
power_of_two = _lanewise(1, _power_of_two)
if_less = _lanewise(4, lambda b, x, y, *choices: b.select(b.fcmp_ordered("<", x, y), *choices))
"""`if_less(x, y, this, otherwise)`"""
places = _lanewise(1, lambda b, x: b.fadd(x, x.type([float(lane) for lane in range(LANES)])))
"""`places(start)` counts up from `start`."""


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
        count = _call(builder, "smax.i64", left.type, left, left.type(0))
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
                builder.store(_call(builder, name, like.llvm, *masked), result)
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
                _call(builder, name, ir.VoidType(), values[2], address, INT(4), inside())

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


@extending.intrinsic
def never_inline(_: Any) -> Any:
    """Keep the function that calls this apart from its own callers."""
    return types.void(), lambda _, builder, *__: builder.function.attributes.add("noinline")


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
        _call(builder, "prefetch.p0", ir.VoidType(), address, INT(0), INT(2), INT(1))

    return types.void(array, types.intp), emit
