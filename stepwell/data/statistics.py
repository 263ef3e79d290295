"""The shift and scale that normalise inputs, fitted on the training rows."""

import numpy as np


def shares_one_scale(x: np.ndarray) -> bool:
    """Whether the last axis is pixels, which share a scale, and not features or channels."""
    is_grey_image = x.ndim == 3 and (x.dtype == np.uint8 or x.shape[1] == x.shape[2])
    is_flat_image = x.ndim == 2 and x.dtype == np.uint8
    return is_grey_image or is_flat_image or x.shape[-1] == 1 or (x.ndim > 3 and x.shape[-1] > 16)


def shift_and_scale(x: np.ndarray, method: str, per_feature: bool) -> tuple[np.ndarray, np.ndarray]:
    """A value for each position on the last axis, or one for all."""
    width = x.shape[-1] if per_feature else 1
    if method == "unit":
        values = x.reshape(-1, width)
        low, high = values.min(axis=0).astype(float), values.max(axis=0).astype(float)
        # Bytes have a range of their own, whatever the sample holds.
        shift, scale = (0 * low, 0 * low + 255) if x.dtype == np.uint8 else (low, high - low)
    else:
        shift, scale = _moments(x, width)
    # A constant feature would turn any other value into a huge one.
    return shift, np.where(scale > 1e-7 * np.maximum(np.abs(shift), 1), scale, 1.0)


def _moments(x: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation in float64, a block at a time to bound the memory."""
    rows = max(1, 2**18 // x[0].size)
    origin = x[:rows].reshape(-1, width).mean(axis=0, dtype=float)
    total, squares = np.zeros(width), np.zeros(width)
    for start in range(0, len(x), rows):
        block = x[start : start + rows].reshape(-1, width) - origin
        total += np.einsum("ij->j", block)
        squares += np.einsum("ij,ij->j", block, block)
    count = x.size // width
    return origin + total / count, np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
