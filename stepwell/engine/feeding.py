"""Bringing each step's rows into the graph: from memory, or from disk."""

from typing import Any

import numpy as np
import tensorflow as tf

from stepwell.data.arrays import aligned
from stepwell.data.stored import StoredRows
from stepwell.engine.frozen import KeptFeatures

STEPS_AHEAD = 2
BYTES_PER_CALL = 2**24


def as_tensor(x: np.ndarray) -> tf.Tensor:
    """A tensor that shares the array's memory."""
    return tf.experimental.dlpack.from_dlpack(aligned(x).__dlpack__())


class Feed:
    most_steps_per_call = 2**31

    def queue(self, rows: np.ndarray) -> None:
        """Learn which rows the next calls will ask for."""

    def source(self, rows: np.ndarray) -> Any:
        """The graph's argument for a call on these rows."""
        raise NotImplementedError

    @staticmethod
    def fetch(source: Any, rows: tf.Tensor, part: slice) -> tf.Tensor:
        """A step's inputs. `rows` are that `part` of the call's."""
        raise NotImplementedError

    @property
    def spec(self) -> tf.TypeSpec:
        return tf.type_spec_from_value(self.source(np.zeros(0, int)))


class InMemory(Feed):
    def __init__(self, x: np.ndarray) -> None:
        self._all = as_tensor(x)

    def source(self, rows: np.ndarray) -> tf.Tensor:
        return self._all

    @staticmethod
    def fetch(source: Any, rows: tf.Tensor, part: slice) -> tf.Tensor:
        return tf.gather(source, rows)


class Features(Feed):
    """Read between calls, since working out a missing row takes TensorFlow's threads."""

    def __init__(self, kept: KeptFeatures, rows_per_step: int) -> None:
        self._kept = kept
        self.most_steps_per_call = max(BYTES_PER_CALL // (kept.row_bytes * rows_per_step), 1)

    def source(self, rows: np.ndarray) -> tf.Tensor:
        return as_tensor(self._kept[rows])

    @staticmethod
    def fetch(source: Any, rows: tf.Tensor, part: slice) -> tf.Tensor:
        return source[part]

    @property
    def spec(self) -> tf.TypeSpec:
        return tf.TensorSpec((None, *self._kept.shape[1:]))


class Streamed(Feed):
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
        self._iterator = iter(self._batches)

    def queue(self, rows: np.ndarray) -> None:
        self._queued[0] = rows
        self._iterator = iter(self._batches)

    def source(self, rows: np.ndarray) -> Any:
        return self._iterator

    @staticmethod
    def fetch(source: Any, rows: tf.Tensor, part: slice) -> tf.Tensor:
        return source.get_next()


def make_feed(x: np.ndarray | StoredRows, rows_per_step: int) -> Feed:
    return Streamed(x, rows_per_step) if isinstance(x, StoredRows) else InMemory(x)
