"""Randomness. A named stream is a function of its seed and position, so it needs no saving."""

import random
import zlib
from typing import Any

import numpy as np


def stream(seed: int, name: str, *position: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode()), *position])


def row_order(seed: int, epoch: int, rows: int) -> np.ndarray:
    return stream(seed, "rows", epoch).permutation(rows).astype(np.int32)


def global_state() -> list[Any]:
    """The state of Python's and NumPy's global generators, which users' callbacks draw from."""
    version, words, spare = random.getstate()
    return [[version, np.array(words, np.uint32), spare], np.random.get_state(legacy=False)]


def set_global_state(state: list[Any]) -> None:
    version, words, spare = state[0]
    random.setstate((version, tuple(words.tolist()), spare))
    np.random.set_state(state[1])
