"""TensorFlow's C interface for plug-in kernels, called from Python and from compiled code."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numba
import tensorflow as tf
from llvmlite import binding
from numba import types

from stepwell.kernels import LIBRARY
from stepwell.kernels.compiling import for_c
from stepwell.kernels.memory import on_stack
from stepwell.kernels.vectors import Array, compiled, inlined

MOST_AXES = 6
ROOM = 8 * MOST_AXES
_FLOAT = tf.float32.as_datatype_enum

binding.load_library_permanently(str(LIBRARY))
_library = ctypes.CDLL(str(LIBRARY))
_pointer, _int, _long = types.intp, types.int32, types.int64


def _declared(name: str, result: Any, *arguments: Any) -> Any:
    return types.ExternalFunction(f"TF_{name}", result(*arguments))


_new_status = _declared("NewStatus", _pointer)
_delete_status = _declared("DeleteStatus", types.void, _pointer)
_fail = _declared("OpKernelContext_Failure", types.void, _pointer, _pointer)
_get_input = _declared("GetInput", types.void, _pointer, _int, types.voidptr, _pointer)
_set_output = _declared("SetOutput", types.void, _pointer, _int, _pointer, _pointer)
_allocate_output = _declared(
    "AllocateOutput", _pointer, _pointer, _int, _int, types.voidptr, _int, _long, _pointer
)
_get_variable = _declared(
    "GetInputTensorFromVariable",
    types.void,
    _pointer,
    _int,
    *[types.int8] * 3,
    _long,
    types.voidptr,
    _pointer,
)
_bytes, _code = _declared("TensorByteSize", _long, _pointer), _declared("GetCode", _int, _pointer)
_copy = types.ExternalFunction("memcpy", types.voidptr(types.voidptr, types.voidptr, _long))
_delete = _declared("DeleteTensor", types.void, _pointer)
_data = _declared("TensorData", types.voidptr, _pointer)
_rank, _side = _declared("NumDims", _int, _pointer), _declared("Dim", _long, _pointer, _int)
output_count = _declared("NumOutputs", _int, _pointer)


@inlined
def _input(context: int, index: int) -> int:
    place, status = on_stack(ROOM), _new_status()
    _get_input(context, index, place, status)
    _delete_status(status)
    return numba.carray(place, 1, numba.intp)[0]


@compiled
def read_input(context: int, index: int) -> tuple[Any, tuple[int, ...]]:
    """An input's memory, which lasts as long as the op runs, and its first sides."""
    tensor = _input(context, index)
    sides = numba.carray(on_stack(ROOM), MOST_AXES, numba.int64)
    for axis in range(MOST_AXES):
        sides[axis] = _side(tensor, axis) if axis < _rank(tensor) else 1
    memory = _data(tensor)
    _delete(tensor)
    return memory, (sides[0], sides[1], sides[2], sides[3], sides[4], sides[5])


@inlined
def hand_on(context: int, index: int) -> None:
    """Make an input the output of the same index."""
    tensor, status = _input(context, index), _new_status()
    _set_output(context, index, tensor, status)
    _delete(tensor)
    _delete_status(status)


@inlined
def lend(context: int, index: int, copier: int) -> None:
    """Make a variable's own memory an output. `copier` runs first if a tensor shares it."""
    place, status = on_stack(ROOM), _new_status()
    _get_variable(context, index, 0, 0, 0, copier, place, status)
    if _code(status):
        _fail(context, status)
    else:
        tensor = numba.carray(place, 1, numba.intp)[0]
        _set_output(context, index, tensor, status)
        _delete(tensor)
    _delete_status(status)


def _copy_tensor(_: int, source: int, target: int) -> None:
    _copy(_data(target), _data(source), _bytes(source))
    _delete(source)
    _delete(target)


def copier() -> int:
    return for_c(_copy_tensor).address


@inlined
def allocate(context: int, index: int, shape: Array, rows: int) -> None:
    """A side of -1 stands for `rows`."""
    place, status, size = on_stack(ROOM), _new_status(), 4
    sides = numba.carray(place, MOST_AXES, numba.int64)
    for axis, side in enumerate(shape):
        sides[axis] = side if side >= 0 else rows
        size *= sides[axis]
    tensor = _allocate_output(context, index, _FLOAT, place, len(shape), size, status)
    if tensor:
        _delete(tensor)
    else:
        _fail(context, status)
    _delete_status(status)


def _c(name: str, *arguments: Any) -> ctypes.c_void_p:
    function = getattr(_library, f"TF_{name}")
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


@functools.cache
def op_type(compute: Callable[..., None], is_stateful: bool) -> str:
    """Register an op, with any inputs and outputs, that runs `compute(_, context)`."""
    function = for_c(compute)
    words = f"stepwell_{compute.__qualname__}{'_in_place' * is_stateful}"
    name = words.title().replace("_", "").encode()
    definition, status = _c("NewOpDefinitionBuilder", name), _c("NewStatus")
    for types_of_side in (b"Input: list(type)", b"Output: list(type)"):
        _c("OpDefinitionBuilderAddAttr", definition, types_of_side)
    _c("OpDefinitionBuilderAddInput", definition, b"inputs: Input")
    _c("OpDefinitionBuilderAddOutput", definition, b"outputs: Output")
    _c("OpDefinitionBuilderSetIsStateful", definition, is_stateful)
    unknown = _library.TF_ShapeInferenceContextSetUnknownShape
    _c("OpDefinitionBuilderSetShapeInferenceFunction", definition, unknown)
    _c("RegisterOpDefinition", definition, status)
    kernel = _c("NewKernelBuilder", name, b"CPU", None, ctypes.c_void_p(function.address), None)
    _c("RegisterKernelBuilder", name, kernel, status)
    _c("DeleteStatus", status)
    return name.decode()
