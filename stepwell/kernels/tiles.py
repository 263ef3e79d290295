"""Winograd's transforms F(4, 3) and F(2, 5).

A tile of 6 × 6 pixels is taken to 36 points, where the convolution is a matrix product for each,
and brought back as 4 × 4 or 2 × 2 outputs. Along an axis the points are 0, ±A, ±B and infinity.
"""

from typing import Any

import numba
import numpy as np

from stepwell.kernels.memory import load, on_stack, store
from stepwell.kernels.vectors import LANES, Array, Vector, full, inlined

# These round less than 1 and 2 do.
A, B = 0.625, 1.5
SIDE, POINTS = 6, 36
TILE_BYTES = 4 * POINTS * LANES


def taps_to_points(taps: int) -> np.ndarray:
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


spread_tile, scatter_tile = _along_both_axes(_spread, True), _along_both_axes(_scatter, True)
gather_tile = _along_both_axes(_gather, False)
