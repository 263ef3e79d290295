"""Convolution by Winograd's F(4, 3) and F(2, 5), a few tiles at a time so that all stays in cache.

A tile of 6 × 6 pixels is taken to 36 points, where the convolution is a matrix product for each,
and brought back as 4 × 4 or 2 × 2 outputs. Along an axis the points are 0, ±A, ±B and infinity.
"""

from typing import Any

import numba
import numpy as np
import tensorflow as tf

from stepwell.kernels.launch import Fixed, Gradient, launch, parts, share
from stepwell.kernels.products import copy, multiply, multiply_fetching
from stepwell.kernels.vectors import (
    LANES,
    Array,
    Vector,
    clear,
    flat,
    full,
    in_whole_vectors,
    inlined,
    load,
    on_stack,
    store,
)

A, B = 0.625, 1.5
SIDE, POINTS = 6, 36
TILES_IN_CACHE = 48
# An odd stride between the points spreads them over the cache's sets.
ROOM = TILES_IN_CACHE + 1
TILE_BYTES = 4 * POINTS * LANES


def _to_points(taps: int) -> np.ndarray:
    """The matrix from a kernel's taps to its points."""
    finite = np.array([0, A, -A, B, -B])
    gaps = (finite[:, None] - finite + np.eye(len(finite))).prod(axis=1, keepdims=True)
    along = np.vstack([finite[:, None] ** np.arange(taps) / gaps, np.eye(taps)[-1]])
    return np.kron(along, along).astype(np.float32)


@inlined
def _spread(d: tuple[Vector, ...], tile: int) -> tuple[Vector, ...]:
    """Six inputs to the points."""
    even_a, odd_a = d[4] - B * B * d[2], d[3] - B * B * d[1]
    even_b, odd_b = d[4] - A * A * d[2], d[3] - A * A * d[1]
    return (
        even_a - A * A * (d[2] - B * B * d[0]),
        even_a + A * odd_a,
        even_a - A * odd_a,
        even_b + B * odd_b,
        even_b - B * odd_b,
        d[5] - B * B * d[3] - A * A * odd_a,
    )


@inlined
def _gather(m: tuple[Vector, ...], tile: int) -> tuple[Vector, ...]:
    """The points to outputs, of which the first `tile` count."""
    even_a, odd_a, even_b, odd_b = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    second = A * odd_a + B * odd_b
    return (
        m[0] + even_a + even_b,
        second + m[5] if tile == 2 else second,
        A * A * even_a + B * B * even_b,
        m[5] + A * A * A * odd_a + B * B * B * odd_b,
    )


@inlined
def _scatter(y: tuple[Vector, ...], tile: int) -> tuple[Vector, ...]:
    """The transpose of `_gather`."""
    third, fourth = (y[2], y[3]) if tile == 4 else (full(0), full(0))
    even_a, odd_a = y[0] + A * A * third, y[1] + A * A * fourth
    even_b, odd_b = y[0] + B * B * third, y[1] + B * B * fourth
    return (
        y[0],
        even_a + A * odd_a,
        even_a - A * odd_a,
        even_b + B * odd_b,
        even_b - B * odd_b,
        fourth if tile == 4 else y[1],
    )


@inlined
def _pixel(x: Array, i: int, j: int, c: int, is_image: bool) -> Vector:
    is_padding = is_image and not (0 <= i < len(x) and 0 <= j < x.shape[1])
    return full(0) if is_padding else load(x, (i, j, c))


@inlined
def _row(x: Array, i: int, j: int, c: int, is_image: bool) -> tuple[Vector, ...]:
    return (
        _pixel(x, i, j, c, is_image),
        _pixel(x, i, j + 1, c, is_image),
        _pixel(x, i, j + 2, c, is_image),
        _pixel(x, i, j + 3, c, is_image),
        _pixel(x, i, j + 4, c, is_image),
        _pixel(x, i, j + 5, c, is_image),
    )


def _along_both_axes(transform: Any, from_image: bool) -> Any:
    """Between the tile at `i, j` of an image, and its points."""

    @inlined
    def both(image: Array, i: int, j: int, side: int, points: Array, tile: int) -> None:
        halfway = numba.carray(on_stack(TILE_BYTES), (SIDE, SIDE, LANES), np.float32)
        for c in range(0, image.shape[2], LANES):
            for row in range(side if from_image else SIDE):
                if from_image:
                    values = transform(_row(image, i + row, j, c, True), tile)
                else:
                    values = transform(_row(points, row, 0, c, False), tile)
                for column, value in enumerate(values):
                    store(halfway, (column, row, 0), value)
            for column in range(SIDE if from_image else min(side, image.shape[1] - j)):
                for row, value in enumerate(transform(_row(halfway, column, 0, 0, False), tile)):
                    if from_image:
                        store(points, (row, column, c), value)
                    elif row < min(side, len(image) - i):
                        store(image, (i + row, j + column, c), value)

    return both


_spread_tile, _scatter_tile = _along_both_axes(_spread, True), _along_both_axes(_scatter, True)
_gather_tile = _along_both_axes(_gather, False)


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
            _spread_tile(x[n], i - padding, j - padding, SIDE, spread[:, :, t], tile)
        for p in range(POINTS):
            # These tiles' outputs, and the next tiles' inputs.
            start, length = image + p // 2 * 2 / POINTS * images, 2 / POINTS * images
            ahead = _around(y, start, length) if p % 2 else _around(x, start + images, length)
            multiply_fetching(given[p, :count], points[p], points[p, :0], results[p, :count], ahead)
        for t in range(count):
            n, i, j = _place(first + t, y, tile)
            _gather_tile(y[n], i, j, tile, products[:, :, t], tile)
            if len(partner):
                _scatter_tile(partner[n], i, j, tile, products[:, :, t], tile)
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
        arguments = [x, taps, _to_points(side), partner, before, Fixed(SIDE + 1 - side)]
        return launch(winograd, arguments, shapes, gradient)[:2]

    def backward(dy: tf.Tensor) -> list[tf.Tensor]:
        dx, dkernels = run(dy, x, None)
        return [dx, tf.reduce_sum(dkernels, 0)]

    return run(x, None, Gradient([x, taps], backward))[0]
