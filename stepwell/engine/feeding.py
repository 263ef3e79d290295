"""Bringing each step's rows into the graph: from memory, or streamed from disk."""

from typing import Any

import numpy as np
import tensorflow as tf

from stepwell.data.arrays import aligned
from stepwell.data.stored import StoredRows

STEPS_AHEAD = 2


class InMemory:
    def __init__(self, x: np.ndarray) -> None:
        self.source = tf.experimental.dlpack.from_dlpack(aligned(x).__dlpack__())

    def queue(self, rows: np.ndarray) -> None:
        pass

    @staticmethod
    def fetch(source: Any, rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(source, rows)


class Streamed:
    """Reads ahead in the order of `queue`, which the steps must then keep to."""

    def __init__(self, x: StoredRows, rows_per_step: int) -> None:
        queued = self._queued = [np.zeros(0, int)]

        def read(step: np.ndarray) -> np.ndarray:
            return x[queued[0][step * rows_per_step : (step + 1) * rows_per_step]]

        def batch(step: tf.Tensor) -> tf.Tensor:
            return tf.ensure_shape(tf.numpy_function(read, [step], x.dtype), (None, *x.shape[1:]))

        steps = tf.data.Dataset.range(2**62)
        self._batches = steps.map(tf.autograph.experimental.do_not_convert(batch))
        self._batches = self._batches.prefetch(STEPS_AHEAD)
        self.source = iter(self._batches)

    def queue(self, rows: np.ndarray) -> None:
        self._queued[0] = rows
        self.source = iter(self._batches)

    @staticmethod
    def fetch(source: Any, rows: tf.Tensor) -> tf.Tensor:
        return source.get_next()


def make_feed(x: np.ndarray | StoredRows, rows_per_step: int) -> InMemory | Streamed:
    return Streamed(x, rows_per_step) if isinstance(x, StoredRows) else InMemory(x)
