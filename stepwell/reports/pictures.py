"""Rows of data as pictures to look at."""

import numpy as np
from PIL import Image

SIDE, GAP = 128, 4


def are_images(row_shape: tuple[int, ...]) -> bool:
    return len(row_shape) in (2, 3) and row_shape[2:] in ((), (1,), (3,)) and min(row_shape[:2]) > 3


def thumbnails(images: np.ndarray, side: int = SIDE) -> np.ndarray:
    """RGB bytes whose longer side is `side`, over the range of values that the images have."""
    low, high = min(float(images.min()), 0), float(images.max())
    pixels = ((images - low) * (255 / (high - low or 1))).astype(np.uint8)
    pixels = np.broadcast_to(pixels.reshape(*images.shape[:3], -1), (*images.shape[:3], 3))
    factor = side / max(images.shape[1:3])
    size = (max(round(images.shape[2] * factor), 1), max(round(images.shape[1] * factor), 1))
    method = Image.Resampling.NEAREST if factor > 1 else Image.Resampling.BILINEAR
    return np.stack([np.asarray(Image.fromarray(image).resize(size, method)) for image in pixels])


def sheet(grid: np.ndarray) -> Image.Image:
    """`grid` has the axes row, column, and then an image's."""
    small = thumbnails(grid.reshape(-1, *grid.shape[2:]))
    small = np.pad(small, [(0, 0), (0, GAP), (0, GAP), (0, 0)], constant_values=255)
    rows = small.reshape(*grid.shape[:2], *small.shape[1:])
    return Image.fromarray(np.vstack([np.hstack(list(row)) for row in rows]))
