"""AdamW's step, with its weight decay, in one pass over memory."""

from collections.abc import Sequence

import tensorflow as tf

from stepwell.kernels.launch import launch_in_place, share
from stepwell.kernels.vectors import LANES, Array, flat, full, inlined, load, prefetch, sqrt, store

BYTES_AHEAD = 2048


@inlined
def adam(part: Array, gradient: Array, numbers: Array, w: Array, m: Array, v: Array) -> None:
    beta1, beta2, rate, epsilon, kept = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    gradients, weights, means, squares = flat(gradient), flat(w), flat(m), flat(v)
    for piece in share(part, -(-len(weights) // LANES)):
        at = (piece * LANES,)
        for stream in (weights, means, squares):
            prefetch(stream, 4 * at[0] + BYTES_AHEAD)
        new = load(gradients, at) if len(gradients) else full(0)
        mean, square = load(means, at), load(squares, at)
        mean += (new - mean) * (1 - beta1)
        square += (new * new - square) * (1 - beta2)
        store(means, at, mean)
        store(squares, at, square)
        store(weights, at, load(weights, at) * kept - rate * mean / (sqrt(square) + epsilon))


def step(
    variables: Sequence[tf.Variable],
    gradient: tf.Tensor | None,
    numbers: Sequence[tf.Tensor | float],
) -> None:
    """`variables` are the weights and both moments. No gradient is one of zeros.

    `numbers` are both betas, the corrected rate and epsilon, and the share that decay leaves.
    """
    values = (
        tf.zeros(0)
        if gradient is None
        else tf.reshape(gradient, [variables[0].shape.num_elements()])
    )
    launch_in_place(adam, [values, tf.stack(numbers)], variables)
