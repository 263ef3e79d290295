"""Putting a kernel into a graph: allocate its outputs, run a part on each thread, and join."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import joblib
import numba
import numpy as np
import tensorflow as tf

from stepwell import internals
from stepwell.kernels import c_api
from stepwell.kernels.c_api import allocate, hand_on, lend, output_count, read_input
from stepwell.kernels.vectors import Array, inlined

Shape = Sequence[int | None]


class Fixed(NamedTuple):
    """An argument to compile into the kernel, so that the loops over it unroll."""

    value: int


class Gradient(NamedTuple):
    inputs: Sequence[tf.Tensor]
    backward: Callable[[tf.Tensor], Sequence[tf.Tensor | None]]
    """From the gradient of the first output to those of `inputs`."""


def parts() -> int:
    return tf.config.threading.get_inter_op_parallelism_threads() or joblib.cpu_count()


@inlined
def share(part: Array, count: int) -> range:
    """Which of `count` pieces of work fall to `part`: its index, and the number of parts."""
    return range(count * part[0] // part[1], count * (part[0] + 1) // part[1])


def launch(
    kernel: Any, arguments: Sequence[Any], shapes: Sequence[Shape], gradient: Gradient | None = None
) -> list[tf.Tensor]:
    """Run `kernel(part, *arguments, *outputs)`, and return the outputs: floats of these shapes.

    They start as garbage. None in a shape is the length of the first argument.
    """
    arguments = [x if isinstance(x, Fixed) else tf.convert_to_tensor(x) for x in arguments]
    inputs = [x for x in arguments if not isinstance(x, Fixed)]
    sides = [tf.constant([-1 if side is None else side for side in s], tf.int64) for s in shapes]
    # TensorFlow would merge allocations that look alike, and fold one that has no string input.
    mark, floats = tf.constant(repr((kernel, arguments))), [tf.float32] * len(shapes)
    outputs = _op(_allocate, [*sides, *inputs, mark], floats)
    done = _in_parts(kernel, arguments, outputs, [len(shape) for shape in shapes])
    outputs = _op(_join, [*outputs, *done], floats)
    for output, shape in zip(outputs, shapes, strict=True):
        output.set_shape([inputs[0].shape[0] if side is None else side for side in shape])
    if gradient:
        y, (sources, backward) = outputs[0], gradient
        internals.record_gradient([y], sources, lambda dy: backward(_shaped_like(y, dy)))
    else:
        internals.record_gradient(outputs, inputs, _refuse)
    return outputs


def _shaped_like(model: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """A kernel trusts its arguments' sizes, so have TensorFlow check any that come from outside."""
    x = tf.reshape(x, tf.shape(model))
    x.set_shape(model.shape)
    return x


def launch_in_place(
    kernel: Any, arguments: Sequence[tf.Tensor], variables: Sequence[tf.Variable]
) -> None:
    """Run `kernel(part, *arguments, *variables)`. It sees each variable with six axes."""
    handles = [variable.handle for variable in variables]
    copier = tf.constant(c_api.copier(), tf.int64)
    # Each of these two has the handles, so TensorFlow keeps it in order with their other uses.
    lent = _op(_lend, [*handles, copier, *arguments], [tf.float32] * len(handles))
    done = _in_parts(kernel, arguments, lent, [c_api.MOST_AXES] * len(lent))
    _op(_join, [*done, *handles], [tf.int32])


def _in_parts(
    kernel: Any, arguments: Sequence[Any], outputs: list[tf.Tensor], ranks: list[int]
) -> list[tf.Tensor]:
    """Ops that all write into `outputs`. Returns a token from each, to wait for."""
    kinds = [x if isinstance(x, Fixed) else (x.dtype.name, x.shape.rank) for x in arguments]
    compute = _entry(kernel, *kinds, *(("float32", rank) for rank in ranks))
    tensors = [*(x for x in arguments if not isinstance(x, Fixed)), *outputs]
    return [
        _op(compute, [tf.constant([part, parts()]), *tensors], [tf.int32])[0]
        for part in range(parts())
    ]


def _refuse(*_: tf.Tensor) -> Any:
    raise LookupError("A compiled kernel has no second gradient")


def _op(compute: Any, inputs: list[tf.Tensor], dtypes: list[tf.DType]) -> list[tf.Tensor]:
    def listed(kinds: list[tf.DType]) -> Any:
        return tf.compat.v1.AttrValue(list={"type": [kind.as_datatype_enum for kind in kinds]})

    attributes = {"Input": listed([x.dtype for x in inputs]), "Output": listed(dtypes)}
    graph = tf.compat.v1.get_default_graph()
    kind = c_api.op_type(compute, any(x.dtype == tf.resource for x in inputs))
    return list(graph.create_op(kind, inputs, dtypes, attrs=attributes).outputs)


def _allocate(_: int, context: int) -> None:
    rows = read_input(context, output_count(context))[1][0]
    for index in range(output_count(context)):
        memory, sides = read_input(context, index)
        allocate(context, index, numba.carray(memory, sides[0], np.int64), rows)


def _lend(_: int, context: int) -> None:
    copier = numba.carray(read_input(context, output_count(context))[0], 1, np.int64)[0]
    for index in range(output_count(context)):
        lend(context, index, copier)


def _join(_: int, context: int) -> None:
    for index in range(output_count(context)):
        hand_on(context, index)


@functools.cache
def _entry(kernel: Any, *kinds: Any) -> Callable[[int, int], None]:
    """The function that unpacks an op's inputs and calls `kernel`. Numba needs it spelled out."""
    lines: list[str] = []
    arguments = []
    for kind in (("int32", 1), *kinds):
        if isinstance(kind, Fixed):
            arguments.append(str(kind.value))
            continue
        (dtype, rank), at = kind, len(lines)
        lines.append(f"memory{at}, sides{at} = read_input(context, {at})")
        array = f"carray(memory{at}, sides{at}[:{rank or 1}], np.{dtype})"
        arguments.append(array if rank else f"{array}[0]")
    lines += [f"kernel({', '.join(arguments)})", "hand_on(context, 0)"]
    name = kernel.__name__ + "".join(str(kind[-1]) for kind in kinds)
    scope: dict[str, Any] = globals() | {"kernel": kernel, "carray": numba.carray}
    exec(compile("\n    ".join([f"def {name}(_, context):", *lines]), __file__, "exec"), scope)
    return scope[name]
