"""The compiled graphs: many training steps in one call, and one batch of scoring."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from stepwell import user_code
from stepwell.data.dataset import Split
from stepwell.engine.fast_layers import computing_in, fast_kernels
from stepwell.engine.network import Network
from stepwell.engine.objective import Objective
from stepwell.engine.update import Gradient, Updater
from stepwell.errors import InputError

Sums = dict[str, tf.Tensor]

# These keep their state inside a kernel, where no checkpoint reaches.
HIDDEN_RANDOMNESS = ("Random", "TruncatedNormal", "Multinomial")


def _spec(array: np.ndarray) -> tf.TensorSpec:
    return tf.TensorSpec((None, *array.shape[1:]), array.dtype)


def _uses_xla(network: Network) -> bool:
    """Keras' own choice: XLA on a GPU, if every layer can take it."""
    return bool(network.saved.jit_compile)


def _kernels(network: Network) -> contextlib.AbstractContextManager[None]:
    # XLA fuses the stock layers itself.
    return contextlib.nullcontext() if _uses_xla(network) else fast_kernels(network.core)


class Stepper:
    """Trains on rows that it gathers, inside the graph, from the training split in memory."""

    def __init__(self, network: Network, precision: str) -> None:
        self.network, self.objective = network, Objective(network)
        self.updater = Updater(network, precision)
        train, split = network.plan.settings.train, network.data.train
        self.batch_size, self.accumulate = train.batch_size, train.accumulate
        self.rows_per_step = min(self.batch_size * self.accumulate, len(split))
        with tf.device("CPU"):
            self.x, self.y = tf.constant(split.x), tf.constant(split.y)
        signature = (tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, None], tf.float32))
        try:
            with computing_in(precision, network.layers_for_16_bits), _kernels(network):
                self._graph = tf.function(self._steps, autograph=False).get_concrete_function(
                    *signature
                )
        except Exception as error:
            raise InputError(
                f"The model cannot train in {precision}. {user_code.blame(error)}"
            ) from error

    def run(self, rows: np.ndarray, rates: np.ndarray) -> dict[str, np.ndarray]:
        """Take a step for each row of `rates`. Returns each step's sums and readings."""
        table = self._graph(tf.constant(rows), tf.constant(rates)).numpy()
        return dict(zip(self._names, table.T.astype(float), strict=True))

    def has_hidden_randomness(self) -> bool:
        functions = self._graph.graph.as_graph_def().library.function
        return any(op.op.startswith(HIDDEN_RANDOMNESS) for f in functions for op in f.node_def)

    def _steps(self, rows: tf.Tensor, rates: tf.Tensor) -> tf.Tensor:
        def step(i: tf.Tensor, table: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            some = rows[i * self.rows_per_step : (i + 1) * self.rows_per_step]
            gradients, sums = self._accumulated(some) if self.accumulate > 1 else self._batch(some)
            readings = sums | self.updater.apply(gradients, rates[i])
            self._names = list(readings)
            return i + 1, table.write(i, tf.stack(list(readings.values())))

        count = tf.shape(rates)[0]
        start = (0, tf.TensorArray(tf.float32, size=count))
        return tf.while_loop(lambda i, _: i < count, step, start, parallel_iterations=1)[1].stack()

    def _batch(self, rows: tf.Tensor, share: Any = None) -> tuple[list[Gradient | None], Sums]:
        def gradients(x: tf.Tensor, y: tf.Tensor) -> tuple[list[Gradient | None], Sums]:
            with tf.GradientTape() as tape:
                loss, sums = self.objective.measure(x, y, training=True)
                loss = self.updater.scaled(loss if share is None else loss * share)
            return tape.gradient(loss, self.updater.weights), sums

        if _uses_xla(self.network):
            gradients = tf.function(gradients, jit_compile=True, autograph=False)
        with tf.device("CPU"):
            x, y = tf.gather(self.x, rows), tf.gather(self.y, rows)
        return gradients(x, y)

    def _accumulated(self, rows: tf.Tensor) -> tuple[list[Gradient | None], Sums]:
        """The gradient of the mean loss over `rows`, a batch at a time."""
        count = tf.size(rows)

        @tf.function(autograph=False)
        def batch(start: tf.Tensor) -> tuple[dict[int, Any], Sums]:
            some = rows[start : start + self.batch_size]
            gradients, sums = self._batch(some, tf.cast(tf.size(some) / count, tf.float32))
            return {i: _loose(g) for i, g in enumerate(gradients) if g is not None}, sums

        def add_next(start: tf.Tensor, gradients: dict[int, Any], sums: Sums) -> tuple[Any, ...]:
            more, more_sums = batch(start)
            gradients = {i: _added(gradients[i], more[i]) for i in gradients}
            return (
                start + self.batch_size,
                gradients,
                tf.nest.map_structure(tf.add, sums, more_sums),
            )

        first = (tf.constant(self.batch_size), *batch(tf.constant(0)))
        any_shape = tf.nest.map_structure(lambda _: tf.TensorShape(None), first)
        _, found, sums = tf.while_loop(
            lambda start, *_: start < count, add_next, first, any_shape, parallel_iterations=1
        )
        weights = enumerate(self.updater.weights)
        return [_whole(found[i], w) if i in found else None for i, w in weights], sums


def _loose(gradient: Gradient) -> Any:
    is_sparse = isinstance(gradient, tf.IndexedSlices)
    return (gradient.values, gradient.indices) if is_sparse else gradient


def _added(total: Any, more: Any) -> Any:
    if isinstance(total, tuple):
        return tuple(tf.concat(pair, axis=0) for pair in zip(total, more, strict=True))
    return total + more


def _whole(loose: Any, weight: tf.Variable) -> Gradient:
    if not isinstance(loose, tuple):
        return tf.ensure_shape(loose, weight.shape)
    values = tf.ensure_shape(loose[0], (None, *weight.shape[1:]))
    return tf.IndexedSlices(values, tf.ensure_shape(loose[1], [None]), tf.shape(weight))


class Scorer:
    """Scores the model as it is saved: in float32, whatever it trains in."""

    def __init__(self, network: Network) -> None:
        measure = functools.partial(Objective(network).measure, training=False)
        split = network.data.train
        # Scoring keeps no activations, so a larger batch still fits.
        self.batch_size = 2 * network.plan.settings.train.batch_size

        def sums(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
            found = measure(x, y)[1]
            self._names = list(found)
            return tf.stack(list(found.values()))

        function = tf.function(sums, jit_compile=_uses_xla(network), autograph=False)
        with _kernels(network):
            self._graph = function.get_concrete_function(_spec(split.x), _spec(split.y))

    def running_sums(self, split: Split) -> Iterator[dict[str, float]]:
        """The sums so far, after each batch."""
        total = np.zeros(len(self._names))
        for start in range(0, len(split), self.batch_size):
            batch = split.take(slice(start, start + self.batch_size))
            total += self._graph(tf.constant(batch.x), tf.constant(batch.y)).numpy()
            yield dict(zip(self._names, total.tolist(), strict=True))
