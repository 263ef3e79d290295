"""A convolution of the data itself, with its tail, a band of rows at a time.

Its outputs are many and cheap, so the gradient works them out again in cache, not from memory.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from stepwell.kernels.launch import Fixed, Gradient, launch, parts, share
from stepwell.kernels.memory import clear, load, store
from stepwell.kernels.products import add_rows, multiply
from stepwell.kernels.tails import Squeeze, route_band, squeeze_band, table_of
from stepwell.kernels.vectors import LANES, Array, inlined


class Patches(NamedTuple):
    """What each output of a convolution sees of `x`."""

    x: tf.Tensor
    """Already padded."""
    taps: tuple[int, int]
    strides: tuple[int, int]
    sides: tuple[int, int]

    @property
    def size(self) -> int:
        return self.taps[0] * self.taps[1] * self.x.shape[3]

    def arguments(self) -> list[tf.Tensor]:
        """With columns and channels as one axis, so that a row of a patch is one stretch."""
        height, width, channels = self.x.shape[1:]
        down, across = zip(self.taps, self.strides, strict=True)
        geometry = [(*down, self.sides[0]), (*(n * channels for n in across), self.sides[1])]
        return [tf.reshape(self.x, (-1, height, width * channels)), tf.constant(geometry)]


@inlined
def _band(image: Array, geometry: Array, first: int, count: int, room: Array) -> Array:
    """The patches of `count` rows of outputs, as a matrix. `room` has a vector's width to spare."""
    (tall, down, height), (wide, across, width) = geometry[0], geometry[1]
    count = min(count, height - first)
    for i in range(count):
        for tap in range(tall):
            row = (first + i) * down + tap
            for c in range(0, wide, LANES):
                for j in range(width):
                    # What this writes past the row of the patch, the next row writes over.
                    line = load(image, (row, j * across + c))
                    store(room, (i * width + j, tap * wide + c), line)
    return room[: count * width, : tall * wide]


@inlined
def first_layer(
    part: Array, x: Array, geometry: Array, kernel: Array, table: Array, limits: Array,
    window: int, y: Array, room: Array, outputs: Array,
) -> None:  # fmt: skip
    band = outputs[part[0]]
    flat = band.reshape(-1, band.shape[2])
    for at in share(part, len(y) * y.shape[1]):
        n, i = divmod(at, y.shape[1])
        patches = _band(x[n], geometry, i * window, window, room[part[0]])
        multiply(patches, kernel, flat[:0], flat)
        squeeze_band(band[: len(patches) // band.shape[1]], table, limits, window, y[n, i])


@inlined
def first_layer_gradients(
    part: Array, x: Array, geometry: Array, kernel: Array, table: Array, limits: Array,
    window: int, dy: Array, dkernels: Array, sums: Array, room: Array, outputs: Array,
) -> None:  # fmt: skip
    band, dkernel = outputs[part[0]], dkernels[part[0]]
    flat = band.reshape(-1, band.shape[2])
    clear(dkernel)
    clear(sums[part[0]])
    for at in share(part, len(dy) * dy.shape[1]):
        n, i = divmod(at, dy.shape[1])
        patches = _band(x[n], geometry, i * window, window, room[part[0]])
        if window == 1 and limits[0] == -np.inf:
            doutputs = dy[n, i]
            add_rows(doutputs, sums[part[0], 0])
        else:
            multiply(patches, kernel, flat[:0], flat)
            rows, doutputs = band[: len(patches) // band.shape[1]], flat[: len(patches)]
            route_band(rows, table, limits, window, dy[n, i], rows, sums[part[0]])
        multiply(patches.T, doutputs, dkernel, dkernel)


@inlined
def patch_products(
    part: Array, x: Array, geometry: Array, pivot: Array, sums: Array, room: Array
) -> None:
    """For each image, the products of `patch - pivot` with itself, and in a last row with 1."""
    size, own = sums.shape[1] - 1, room[part[0]]
    for n in share(part, len(x)):
        clear(sums[n])
        for i in range(geometry[0, 2]):
            _band(x[n], geometry, i, 1, own)
            for c in range(0, size, LANES):
                for j in range(len(own)):
                    store(own, (j, c), load(own, (j, c)) - load(pivot, (c,)))
            for j in range(len(own)):
                own[j, size] = 1
            multiply(own[:, : size + 1].T, own, sums[n], sums[n])


def _room(patches: Patches, rows: int) -> tuple[int, int, int]:
    return parts(), rows * patches.sides[1], (patches.size // LANES + 2) * LANES


def patch_moments(patches: Patches) -> tuple[tf.Tensor, tf.Tensor]:
    """The patches' mean and covariance."""
    size, taps = patches.size, int(np.prod(patches.taps))
    # Near the mean, so that little cancels.
    pivot = tf.tile(tf.reduce_mean(patches.x[:1], (0, 1, 2)), [taps])
    shapes = [(None, size + 1, size), _room(patches, 1)]
    sums = launch(patch_products, [*patches.arguments(), pivot], shapes)[0]
    means = tf.reduce_mean(sums, 0) / float(np.prod(patches.sides))
    return means[-1] + pivot, means[:-1] - means[-1] * means[-1, :, None]


def convolved(patches: Patches, kernel: tf.Tensor, shift: tf.Tensor, squeeze: Squeeze) -> tf.Tensor:
    """`kernel` has a row for each value of a patch. The data gets no gradient."""
    channels, window = kernel.shape[1], squeeze.window
    table = table_of(tf.ones(channels), shift)
    arguments = [*patches.arguments(), kernel, table, squeeze.limits, Fixed(window)]
    scratch = [_room(patches, window), (parts(), window, patches.sides[1], channels)]

    def backward(dy: tf.Tensor) -> list[tf.Tensor]:
        shapes = [(parts(), *kernel.shape), (parts(), 2, channels), *scratch]
        dkernels, sums, *_ = launch(first_layer_gradients, [*arguments, dy], shapes)
        return [tf.reduce_sum(dkernels, 0), tf.reduce_sum(sums, 0)[0]]

    shapes = [(None, *squeeze.sides, channels), *scratch]
    return launch(first_layer, arguments, shapes, Gradient([kernel, shift], backward))[0]
