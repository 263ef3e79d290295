"""What follows a convolution, in one pass: batch norm or a bias, clipping and max-pooling.

The pooling windows do not overlap. A window of 1 is no pooling.
"""

from typing import NamedTuple

import tensorflow as tf

from stepwell.kernels.launch import Fixed, Gradient, launch, share
from stepwell.kernels.memory import add_to, clear, fetch_next, load, store
from stepwell.kernels.vectors import LANES, Array, Vector, full, if_less, inlined, multiply_add

# The rows of the table of numbers that a tail takes for each channel.
FACTOR, SHIFT, MEAN, SLOPE, OFFSET = range(5)


class Squeeze(NamedTuple):
    """Clipping, and then pooling to images of `sides`."""

    sides: tuple[int, int]
    window: int
    limits: tuple[float, float]


@inlined
def _best(x: Array, i: int, j: int, c: int, window: int, factor: Vector, shift: Vector) -> Vector:
    best = multiply_add(load(x, (i, j, c)), factor, shift)
    for at in range(1, window * window):
        # Past the edge, a pixel is repeated.
        place = min(i + at // window, len(x) - 1), min(j + at % window, x.shape[1] - 1), c
        value = multiply_add(load(x, place), factor, shift)
        best = if_less(best, value, value, best)
    return best


@inlined
def squeeze_band(x: Array, table: Array, limits: Array, window: int, y: Array) -> None:
    """From `window` rows of an image to one."""
    low, high = full(limits[0]), full(limits[1])
    for c in range(0, x.shape[2], LANES):
        factor, shift = load(table, (FACTOR, c)), load(table, (SHIFT, c))
        for j in range(len(y)):
            done = c * len(y) + j * LANES
            fetch_next(x, done, window * window)
            fetch_next(y, done, 1)
            best = _best(x, 0, j * window, c, window, factor, shift)
            store(y, (j, c), if_less(best, low, low, if_less(high, best, high, best)))


@inlined
def route_band(
    x: Array, table: Array, limits: Array, window: int, dy: Array, dx: Array, sums: Array
) -> None:
    """Send each of `dy` to the first best pixel of its window, unless that was clipped.

    `sums` gains what arrives, and that times `x - mean`. `dx` may be `x` itself, or empty.
    """
    low, high = full(limits[0]), full(limits[1])
    for c in range(0, x.shape[2], LANES):
        factor, shift, mean = (
            load(table, (FACTOR, c)),
            load(table, (SHIFT, c)),
            load(table, (MEAN, c)),
        )
        slope, offset = load(table, (SLOPE, c)), load(table, (OFFSET, c))
        plain = weighted = full(0)
        for j in range(-(-x.shape[1] // window)):
            done = c * len(dy) + j * LANES
            fetch_next(x, done, window * window)
            fetch_next(dx, done, window * window)
            fetch_next(dy, done, 1)
            best = _best(x, 0, j * window, c, window, factor, shift)
            given = load(dy, (j, c)) if j < len(dy) else full(0)
            left = if_less(low, best, if_less(best, high, given, 0), 0)
            plain += left
            for at in range(window * window):
                place = at // window, j * window + at % window, c
                if place[0] >= len(x) or place[1] >= x.shape[1]:
                    continue
                value = load(x, place)
                arrives = if_less(multiply_add(value, factor, shift), best, 0, left)
                left -= arrives
                weighted += arrives * (value - mean)
                if len(dx):
                    store(dx, place, arrives * factor + (value - mean) * slope + offset)
        add_to(sums, (0, c), plain)
        add_to(sums, (1, c), weighted)


@inlined
def tail(part: Array, x: Array, table: Array, limits: Array, window: int, y: Array) -> None:
    for band in share(part, len(y) * y.shape[1]):
        n, i = divmod(band, y.shape[1])
        squeeze_band(x[n, i * window : (i + 1) * window], table, limits, window, y[n, i])


@inlined
def tail_gradients(
    part: Array,
    x: Array,
    table: Array,
    limits: Array,
    window: int,
    dy: Array,
    dx: Array,
    sums: Array,
) -> None:
    for n in share(part, len(x)):
        clear(sums[n])
        for i in range(-(-x.shape[1] // window)):
            band = slice(i * window, (i + 1) * window)
            # Rows that no window covers have no `dy`.
            some = dy[n, i] if i < dy.shape[1] else dy[n, 0, :0]
            route_band(x[n, band], table, limits, window, some, dx[n, band], sums[n])


@inlined
def image_moments(part: Array, x: Array, means: Array, variances: Array) -> None:
    """Each row's moments, joined to those of the rows before (Chan, Golub and LeVeque)."""
    for n in share(part, len(x)):
        clear(means[n])
        clear(variances[n])
        for i in range(x.shape[1]):
            for c in range(0, x.shape[3], LANES):
                mean = variance = full(0)
                for j in range(x.shape[2]):
                    mean += load(x, (n, i, j, c))
                mean *= 1 / x.shape[2]
                for j in range(x.shape[2]):
                    fetch_next(x[n, i], c * x.shape[2] + j * LANES, 1)
                    gap = load(x, (n, i, j, c)) - mean
                    variance += gap * gap
                gap = mean - load(means, (n, c))
                add_to(means, (n, c), gap * (1 / (i + 1)))
                variance = variance * (1 / x.shape[2]) + gap * gap * (i / (i + 1))
                add_to(variances, (n, c), variance * (1 / x.shape[1]))


def table_of(*rows: tf.Tensor) -> tf.Tensor:
    return tf.stack([*rows, *[tf.zeros(rows[0].shape)] * (OFFSET + 1 - len(rows))])


def moments(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each channel's mean and variance. `squeezed` accounts for their gradients."""
    means, variances = launch(image_moments, [x], [(None, x.shape[3])] * 2)
    mean = tf.reduce_mean(means, 0)
    return mean, tf.reduce_mean(variances + tf.math.squared_difference(means, mean), 0)


def squeezed(
    x: tf.Tensor,
    gain: tf.Tensor,
    shift: tf.Tensor,
    squeeze: Squeeze,
    own_units: tuple[tf.Tensor, tf.Tensor] | None = None,
) -> tf.Tensor:
    """`x * gain + shift`, squeezed. `own_units`, `x`'s mean and 1 / deviation, apply first."""
    if own_units:
        mean, scale = own_units
        table = [factor := gain * scale, shift - mean * factor, mean]
    else:
        table = [gain, shift]
    arguments = [x, table_of(*table), squeeze.limits, Fixed(squeeze.window)]
    height, width, channels = x.shape[1:]

    def routed(dy: tf.Tensor, rows: int) -> list[tf.Tensor]:
        shapes = [(None, rows, width, channels), (None, 2, channels)]
        return launch(tail_gradients, [*arguments, dy], shapes)

    def backward(dy: tf.Tensor) -> list[tf.Tensor]:
        dx, sums = routed(dy, 0 if own_units else height)
        dshift, dgain = tf.unstack(tf.reduce_sum(sums, 0))
        if own_units:
            dgain *= scale
            share_of_each = factor / (-height * width * tf.cast(tf.shape(x)[0], tf.float32))
            arguments[1] = table_of(*table, share_of_each * scale * dgain, share_of_each * dshift)
            dx = routed(dy, height)[0]
        return [dx, dgain, dshift]

    gradient = Gradient([x, gain, shift], backward)
    return launch(tail, arguments, [(None, *squeeze.sides, channels)], gradient)[0]
