"""A dense layer with a small kernel, on many rows."""

import tensorflow as tf

from stepwell.kernels.launch import Gradient, launch, parts, share
from stepwell.kernels.memory import clear
from stepwell.kernels.products import add_rows, copy, multiply_fetching
from stepwell.kernels.vectors import Array, in_whole_vectors, inlined

ROWS_IN_CACHE = 96


@inlined
def _times(x: Array, kernel: Array, bias: Array, y: Array, rows: slice, coming: Array) -> None:
    """In halves, which fetch the next rows of `coming` and of `y`."""
    half, following = (rows.start + rows.stop) // 2, slice(rows.stop, rows.stop + ROWS_IN_CACHE)
    for some, ahead in ((slice(rows.start, half), coming), (slice(half, rows.stop), y)):
        multiply_fetching(x[some], kernel, bias, y[some], ahead[following])


@inlined
def dense_rows(part: Array, x: Array, kernel: Array, bias: Array, y: Array) -> None:
    mine = share(part, len(x))
    for first in range(mine.start, mine.stop, ROWS_IN_CACHE):
        rows = slice(first, min(first + ROWS_IN_CACHE, mine.stop))
        _times(x, kernel, bias, y, rows, x)


@inlined
def dense_gradients(
    part: Array, x: Array, kernel: Array, dy: Array,
    dx: Array, dkernels: Array, dbiases: Array, room: Array,
) -> None:  # fmt: skip
    mine, me = share(part, len(x)), part[0]
    dkernel, dbias, transposed = dkernels[me], dbiases[me], room[me]
    clear(dkernel)
    clear(dbias)
    clear(transposed)
    copy(kernel.T, transposed)
    for first in range(mine.start, mine.stop, ROWS_IN_CACHE):
        rows = slice(first, min(first + ROWS_IN_CACHE, mine.stop))
        _times(dy, transposed, dx[:0], dx, rows, x)
        ahead = dy[rows.stop : rows.stop + ROWS_IN_CACHE]
        multiply_fetching(x[rows].T, dy[rows], dkernel, dkernel, ahead)
        add_rows(dy[rows], dbias)


def dense(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    """`x @ kernel + bias`, with all three gradients from one reading of the rows."""
    inputs, outputs = kernel.shape
    start = tf.zeros((0, outputs)) if bias is None else bias[None]

    def backward(dy: tf.Tensor) -> list[tf.Tensor | None]:
        shapes = [(None, inputs), (parts(), inputs, outputs), (parts(), outputs)]
        room = (parts(), outputs, in_whole_vectors(inputs))
        dx, dkernels, dbiases, _ = launch(dense_gradients, [x, kernel, dy], [*shapes, room])
        dstart = None if bias is None else tf.reduce_sum(dbiases, 0, keepdims=True)
        return [dx, tf.reduce_sum(dkernels, 0), dstart]

    gradient = Gradient([x, kernel, start], backward)
    return launch(dense_rows, [x, kernel, start], [(None, outputs)], gradient)[0]
