"""Ways to convolve with a 3 × 3 kernel in a quarter of the multiplications, and what each costs.

Each is a change of basis: the image and the kernel are taken to some points, multiplied there point
by point, and brought back. Winograd's F(4, 3) does this for tiles of 4 × 4 outputs (Lavin and Gray,
2016). The Fourier transform does it for a whole small image, with fewer points but a larger kernel.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

TAPS, TILE = 3, 4
# The sixth is infinity. Points near 1 in size keep the rounding small.
WINOGRAD_POINTS = np.array([0, 1, -1, 2, -0.5])
LARGEST_SIDE, LARGEST_AREA_IN_ONE_STEP = 64, 100
# Multiply-adds that a processor does while it reads or writes one value.
COST_OF_A_MOVE = 23
VECTOR = 16
WORTHWHILE = 0.9


@dataclass(frozen=True)
class Scheme:
    """`there` and `back` hold a matrix for each axis of the image, or one for both together."""

    there: list[np.ndarray]
    kernel: np.ndarray
    """From the kernel's taps to its points."""
    back: list[np.ndarray]
    bands: int = 1
    """The image's points run over bands, then the kernel's points, then the tiles of a band."""

    def cost(self, rows: int, inputs: int, outputs: int) -> float:
        """Of a row's outputs and both gradients, as multiply-adds."""
        points = math.prod(len(matrix) for matrix in self.there)
        transforms = inputs * _cost_along(self.there) + outputs * _cost_along(self.back)
        moves = 2 * (inputs + outputs) * points * COST_OF_A_MOVE
        kernel = len(self.kernel) * (2 * TAPS**2 + (3 + 2 * self.bands) * COST_OF_A_MOVE) / rows
        return (3 * points + kernel) * inputs * outputs + 2 * transforms + moves


def _cost_along(matrices: list[np.ndarray]) -> float:
    sizes = [math.prod(matrix.shape[1] for matrix in matrices)]
    products = 0
    for matrix in matrices:
        products += sizes[-1] * len(matrix)
        sizes.append(sizes[-1] * len(matrix) // matrix.shape[1])
    # The image is also transposed, so that its positions come before the batch.
    moves = sum(sizes[:-1]) + sum(sizes[1:]) + 2 * min(sizes[0], sizes[-1])
    return products + moves * COST_OF_A_MOVE


@functools.lru_cache(64)
def cheapest(
    sides: tuple[int, int], padding: int, rows: int, inputs: int, outputs: int
) -> Scheme | None:
    """None where convolving directly is about as fast."""
    # On one line of pixels some taps have no gradient, and Adam would follow their rounding.
    if min(sides) < 2 or max(sides) > LARGEST_SIDE:
        return None
    schemes = [winograd_by_axis(sides, padding)]
    if math.prod(sides) <= LARGEST_AREA_IN_ONE_STEP:
        schemes += [winograd(sides, padding), fourier(sides, padding)]
    best = min(schemes, key=lambda scheme: scheme.cost(rows, inputs, outputs))
    positions = math.prod(len(matrix) for matrix in best.back)
    direct = 3 * positions * TAPS**2 * inputs * VECTOR * math.ceil(outputs / VECTOR)
    return best if best.cost(rows, inputs, outputs) < WORTHWHILE * direct else None


def _powers(count: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points, and at infinity."""
    return np.vstack([WINOGRAD_POINTS[:, None] ** np.arange(count), np.eye(count)[-1]])


def _tiled(side: int, padding: int) -> tuple[np.ndarray, np.ndarray]:
    """One axis' way there and back, both indexed by point, tile and position."""
    length, points = side + 2 * padding - TAPS + 1, TILE + TAPS - 1
    tiles = math.ceil(length / TILE)
    there, back = np.zeros((2, points, tiles, (tiles + 1) * TILE))
    for tile in range(tiles):
        there[:, tile, tile * TILE :][:, :points] = np.linalg.inv(_powers(points)).T
        back[:, tile, tile * TILE :][:, :TILE] = _powers(TILE)
    return there[..., padding : padding + side], back[..., :length]


def winograd(sides: tuple[int, int], padding: int) -> Scheme:
    there, back = (
        np.einsum("asy,btx->abstyx", down, across).reshape(-1, down.shape[2] * across.shape[2])
        for down, across in zip(*(_tiled(side, padding) for side in sides), strict=True)
    )
    return Scheme([there], np.kron(_powers(TAPS), _powers(TAPS)), [back.T])


def winograd_by_axis(sides: tuple[int, int], padding: int) -> Scheme:
    down, across = (_tiled(side, padding) for side in sides)
    there, back = (
        [np.concatenate(first.swapaxes(0, 1)), np.concatenate(second)]
        for first, second in zip(down, across, strict=True)
    )
    kernel = np.kron(_powers(TAPS), _powers(TAPS))
    return Scheme(there, kernel, [matrix.T for matrix in back], bands=down[0].shape[1])


def fourier(sides: tuple[int, int], padding: int) -> Scheme:
    """The image wraps round, so one line of zeros pads both of its ends."""
    periods = np.add(sides, padding)
    positions, taps, results = (
        np.indices(shape).reshape(2, -1).T / periods
        for shape in (sides, (TAPS, TAPS), periods + padding - TAPS + 1)
    )
    points = []
    for frequency in itertools.product(*map(range, periods)):
        mirrored = tuple(np.negative(frequency) % periods)
        x, w, y = (
            np.exp(2j * np.pi * (places @ frequency))
            for places in (-positions, taps - padding / periods, results)
        )
        if frequency == mirrored:
            points.append((x.real, w.real, y.real))
        elif frequency < mirrored:
            # Gauss' three real products for a complex one, which counts for its mirror too.
            points.append((x.real + x.imag, w.real, 2 * (y.real - y.imag)))
            points.append((x.real, w.imag - w.real, -2 * y.imag))
            points.append((x.imag, w.real + w.imag, -2 * y.real))
    there, kernel, back = map(np.array, zip(*points, strict=True))
    return Scheme([there], kernel, [back.T / periods.prod()])
