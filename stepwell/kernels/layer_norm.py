"""Layer norm over the rows of a matrix."""

import math

import tensorflow as tf

from stepwell.kernels.launch import Gradient, launch, parts, share
from stepwell.kernels.memory import add_to, clear, load, store
from stepwell.kernels.vectors import LANES, Array, full, if_less, inlined, places, total


@inlined
def normalise(
    part: Array, x: Array, gamma: Array, beta: Array, epsilon: float, y: Array, units: Array
) -> None:
    """`units` gets each row's mean and 1 / deviation."""
    width = x.shape[1]
    for row in share(part, len(x)):
        sums = squares = full(0)
        for c in range(0, width, LANES):
            sums += load(x, (row, c))
        mean = total(sums) / width
        for c in range(0, width, LANES):
            gap = if_less(places(c), width, load(x, (row, c)) - mean, 0)
            squares += gap * gap
        scale = 1 / math.sqrt(total(squares) / width + epsilon)
        units[row, 0], units[row, 1] = mean, scale
        for c in range(0, width, LANES):
            unit = (load(x, (row, c)) - mean) * scale
            store(y, (row, c), unit * load(gamma, (c,)) + load(beta, (c,)))


@inlined
def normalise_gradients(
    part: Array, x: Array, gamma: Array, units: Array, dy: Array, dx: Array, all_sums: Array
) -> None:
    width, sums = x.shape[1], all_sums[part[0]]
    clear(sums)
    for row in share(part, len(x)):
        mean, scale = units[row, 0], units[row, 1]
        plain = weighted = full(0)
        for c in range(0, width, LANES):
            unit, gradient = (load(x, (row, c)) - mean) * scale, load(dy, (row, c))
            add_to(sums, (0, c), gradient * unit)
            add_to(sums, (1, c), gradient)
            gradient *= load(gamma, (c,))
            plain, weighted = plain + gradient, weighted + gradient * unit
        offset, slope = total(plain) / width, total(weighted) / width * scale
        for c in range(0, width, LANES):
            gradient = load(dy, (row, c)) * load(gamma, (c,))
            store(dx, (row, c), (gradient - offset - (load(x, (row, c)) - mean) * slope) * scale)


def layer_norm(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float) -> tf.Tensor:
    shape = (None, x.shape[1])

    def backward(dy: tf.Tensor) -> list[tf.Tensor]:
        shapes = [shape, (parts(), 2, x.shape[1])]
        dx, sums = launch(normalise_gradients, [x, gamma, units, dy], shapes)
        return [dx, *tf.unstack(tf.reduce_sum(sums, 0))]

    gradient = Gradient([x, gamma, beta], backward)
    y, units = launch(normalise, [x, gamma, beta, float(epsilon)], [shape, (None, 2)], gradient)
    return y
