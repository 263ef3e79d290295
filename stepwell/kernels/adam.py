"""AdamW's step, with its weight decay, in one pass over memory."""

from collections.abc import Sequence

import tensorflow as tf

from stepwell.kernels.launch import launch_in_place, share
from stepwell.kernels.memory import flat, load, prefetch, store
from stepwell.kernels.vectors import LANES, Array, full, inlined, sqrt

BYTES_AHEAD = 2048


@inlined
def _step(some: slice, gradient: Array, numbers: Array, w: Array, m: Array, v: Array) -> None:
    """On a stretch of the weights. An empty gradient is one of zeros."""
    beta1, beta2, rate, epsilon, kept = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    weights, means, squares = flat(w)[some], flat(m)[some], flat(v)[some]
    for start in range(0, len(weights), LANES):
        for stream in (weights, means, squares):
            prefetch(stream, 4 * start + BYTES_AHEAD)
        at = (start,)
        new = load(gradient, at) if len(gradient) else full(0)
        mean, square = load(means, at), load(squares, at)
        mean += (new - mean) * (1 - beta1)
        square += (new * new - square) * (1 - beta2)
        store(means, at, mean)
        store(squares, at, square)
        store(weights, at, load(weights, at) * kept - rate * mean / (sqrt(square) + epsilon))


@inlined
def adam(part: Array, gradient: Array, numbers: Array, w: Array, m: Array, v: Array) -> None:
    mine = share(part, -(-w.size // LANES))
    some = slice(mine.start * LANES, mine.stop * LANES)
    _step(some, gradient[some], numbers, w, m, v)


@inlined
def adam_by_rows(
    part: Array, rows: Array, gradients: Array, numbers: Array, w: Array, m: Array, v: Array
) -> None:
    """`rows` are in order, each once. Decay and momentum still move those between them."""
    mine, width, none = share(part, len(w)), gradients.shape[1], flat(gradients)[:0]
    done = mine.start
    for at, row in enumerate(rows):
        if done <= row < mine.stop:
            _step(slice(done * width, row * width), none, numbers, w, m, v)
            done = row + 1
            _step(slice(row * width, done * width), gradients[at], numbers, w, m, v)
    _step(slice(done * width, mine.stop * width), none, numbers, w, m, v)


def step(
    variables: Sequence[tf.Variable],
    gradient: tf.Tensor,
    rows: tf.Tensor | None,
    numbers: Sequence[tf.Tensor | float],
) -> None:
    """`variables` are the weights and both moments. `gradient` is that of distinct `rows`, or all.

    `numbers` are both betas, the corrected rate and epsilon, and the share that decay leaves.
    """
    shape = variables[0].shape
    if rows is None:
        kernel, arguments = adam, [tf.reshape(gradient, [shape.num_elements()])]
    else:
        order = tf.argsort(rows)
        by_row = tf.reshape(tf.gather(gradient, order), (tf.size(rows), shape[1:].num_elements()))
        kernel, arguments = adam_by_rows, [tf.cast(tf.gather(rows, order), tf.int64), by_row]
    launch_in_place(kernel, [*arguments, tf.stack(numbers)], variables)
