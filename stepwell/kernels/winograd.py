"""Convolution by Winograd's transforms, a few tiles at a time so that all stays in cache."""

import tensorflow as tf

from stepwell.kernels.launch import Fixed, Gradient, launch, parts, share
from stepwell.kernels.memory import clear, flat
from stepwell.kernels.products import copy, multiply, multiply_fetching
from stepwell.kernels.tiles import (
    POINTS,
    SIDE,
    gather_tile,
    scatter_tile,
    spread_tile,
    taps_to_points,
)
from stepwell.kernels.vectors import Array, in_whole_vectors, inlined

TILES_IN_CACHE = 48
# An odd stride between the points spreads them over the cache's sets.
ROOM = TILES_IN_CACHE + 1


@inlined
def _tiles(y: Array, tile: int) -> tuple[int, int]:
    return -(-y.shape[1] // tile), -(-y.shape[2] // tile)


@inlined
def _place(index: int, y: Array, tile: int) -> tuple[int, int, int]:
    down, across = _tiles(y, tile)
    image, at = divmod(index, down * across)
    return image, at // across * tile, at % across * tile


@inlined
def _around(x: Array, start: float, length: float) -> Array:
    """A stretch of `x`'s memory, given in images."""
    return flat(x)[int(start * x[0].size) : int((start + length) * x[0].size)]


@inlined
def _convolve_tiles(
    mine: range, x: Array, points: Array, partner: Array, padding: int, tile: int,
    y: Array, dpoints: Array, spread: Array, products: Array,
) -> None:  # fmt: skip
    given, results = spread.reshape(POINTS, ROOM, -1), products.reshape(POINTS, ROOM, -1)
    down, across = _tiles(y, tile)
    images = TILES_IN_CACHE / (down * across)
    for first in range(mine.start, mine.stop, TILES_IN_CACHE):
        count, image = min(TILES_IN_CACHE, mine.stop - first), first / (down * across)
        for t in range(count):
            n, i, j = _place(first + t, y, tile)
            spread_tile(x[n], i - padding, j - padding, SIDE, spread[:, :, t], tile)
        for p in range(POINTS):
            # These tiles' outputs, and the next tiles' inputs.
            start, length = image + p // 2 * 2 / POINTS * images, 2 / POINTS * images
            ahead = _around(y, start, length) if p % 2 else _around(x, start + images, length)
            multiply_fetching(given[p, :count], points[p], points[p, :0], results[p, :count], ahead)
        for t in range(count):
            n, i, j = _place(first + t, y, tile)
            gather_tile(y[n], i, j, tile, products[:, :, t], tile)
            if len(partner):
                scatter_tile(partner[n], i, j, tile, products[:, :, t], tile)
        for p in range(len(dpoints)):
            ahead = _around(partner, image + (1 + p / POINTS) * images, images / POINTS)
            turned = given[p, :count, : x.shape[3]].T
            multiply_fetching(turned, results[p, :count], dpoints[p], dpoints[p], ahead)


@inlined
def winograd(
    part: Array, x: Array, kernel: Array, to_points: Array, partner: Array, padding: int, tile: int,
    y: Array, dkernels: Array, room: Array, spread: Array, products: Array,
) -> None:  # fmt: skip
    """`y` is `x` convolved. A `partner` asks for gradients: `x` is then `dy`, and `partner` is `x`.

    `dx` is `dy` convolved with the kernel turned round. Since `dx · x` equals `dy · y`, the
    kernel's gradient comes from the same points of `dy`.
    """
    me, count = part[0], len(kernel)
    taps, points, dpoints = (
        room[me, :count],
        room[me, count : count + POINTS],
        room[me, count + POINTS :],
    )
    clear(taps)
    clear(dpoints)
    for tap in range(count):
        if len(partner):
            copy(kernel[count - 1 - tap].T, taps[tap])
        else:
            copy(kernel[tap], taps[tap])
    by_tap = taps.reshape(count, -1)
    multiply(to_points, by_tap, by_tap[:0], points.reshape(POINTS, -1))
    down, across = _tiles(y, tile)
    mine = share(part, len(y) * down * across)
    _convolve_tiles(mine, x, points, partner, padding, tile, y, dpoints, spread[me], products[me])
    if len(partner):
        multiply(to_points.T, dpoints.reshape(POINTS, -1), by_tap[:0], by_tap)
        for tap in range(count):
            copy(taps[count - 1 - tap, :, : y.shape[3]].T, dkernels[me, tap])


def convolve(x: tf.Tensor, kernel: tf.Tensor, padding: int) -> tf.Tensor:
    """With a stride of 1, and a kernel of 3 × 3 or 5 × 5."""
    side, _, inputs, outputs = kernel.shape
    taps = tf.reshape(kernel, (side**2, inputs, outputs))

    def run(x: tf.Tensor, partner: tf.Tensor | None, gradient: Gradient | None) -> list[tf.Tensor]:
        is_back = partner is not None
        before, given, made = (
            (side - 1 - padding, outputs, inputs) if is_back else (padding, inputs, outputs)
        )
        shapes = [
            (None, *(length + 2 * before - side + 1 for length in x.shape[1:3]), made),
            (parts() * is_back, *taps.shape),
            (parts(), side**2 + POINTS * (1 + is_back), given, in_whole_vectors(made)),
            *((parts(), SIDE, SIDE, ROOM, in_whole_vectors(n)) for n in (given, made)),
        ]
        partner = partner if is_back else tf.zeros((0, 0, 0, 0))
        arguments = [x, taps, taps_to_points(side), partner, before, Fixed(SIDE + 1 - side)]
        return launch(winograd, arguments, shapes, gradient)[:2]

    def backward(dy: tf.Tensor) -> list[tf.Tensor]:
        dx, dkernels = run(dy, x, None)
        return [dx, tf.reduce_sum(dkernels, 0)]

    return run(x, None, Gradient([x, taps], backward))[0]
