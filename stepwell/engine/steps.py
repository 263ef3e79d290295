"""The compiled graph that takes many training steps in one call."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from stepwell import seeding, user_code
from stepwell.engine.augmentation import Augmenter
from stepwell.engine.fast_layers import computing_in, fast_kernels, uses_xla
from stepwell.engine.feeding import Features, Feed, make_feed
from stepwell.engine.frozen import KeptFeatures, find_frozen_start
from stepwell.engine.network import Network
from stepwell.engine.objective import Objective, Sums
from stepwell.engine.replicas import Gradients, replicas_for
from stepwell.engine.update import Gradient, Updater
from stepwell.errors import InputError

# These keep their state inside a kernel, where no checkpoint reaches.
HIDDEN_RANDOMNESS = ("Random", "TruncatedNormal", "Multinomial")


class Stepper:
    """Trains on the rows given to `queue`, a step's worth after another."""

    def __init__(self, network: Network, precision: str, keeps_features: bool = True) -> None:
        self.network, self.objective, self.precision = network, Objective(network), precision
        self.updater = Updater(network, precision)
        settings, split = network.plan.settings, network.data.train
        self.batch_size, self.accumulate = settings.train.batch_size, settings.train.accumulate
        self.rows_per_step = min(self.batch_size * self.accumulate, len(split))
        self.replicas, self.augmenter = replicas_for(settings.train.strategy), None
        if settings.augment.is_on:
            self.augmenter = Augmenter(settings.augment, settings.seed, network.sample)
        with tf.device("CPU"):
            self.y = tf.constant(split.y)
        with self._tracing():
            self.start = find_frozen_start(network, training=True) if keeps_features else None
        self.feed = self._make_feed()
        self._graph = self._head_graph = self._trace(self.updater.weights)
        if network.plan.head_only_steps:
            self._head_graph = self._trace([w.value for w in network.head.trainable_weights])
        self.queue(np.zeros(0, np.int32), 0)

    def _make_feed(self) -> Feed:
        split = self.network.data.train
        if self.start is None:
            return make_feed(split.x, self.rows_per_step)
        # In the first epoch's order, so that each of its steps works out just its own rows.
        order = seeding.row_order(self.network.plan.settings.seed, 0, len(split))
        kept = KeptFeatures(self.start, split, order, self.batch_size)
        return Features(kept, self.rows_per_step)

    @contextlib.contextmanager
    def _tracing(self) -> Iterator[None]:
        try:
            with (
                computing_in(self.precision, self.network.layers_for_16_bits),
                fast_kernels(self.network.core, min(self.batch_size, self.rows_per_step)),
            ):
                yield
        except Exception as error:
            raise InputError(
                f"The model cannot train in {self.precision}. {user_code.blame(error)}"
            ) from error

    def _trace(self, learning: list[tf.Variable]) -> Any:
        specs = [tf.TensorSpec(shape, tf.int32) for shape in ([None], [])]
        specs += [tf.TensorSpec([None, None], tf.float32), self.feed.spec]
        steps = functools.partial(self._steps, learning)
        with self._tracing():
            return self.network.traced(
                lambda: tf.function(steps, autograph=False).get_concrete_function(*specs)
            )

    def queue(self, rows: np.ndarray, first_step: int) -> None:
        """`first_step` counts from the start of the run."""
        self._rows, self._step = rows, first_step
        self.feed.queue(rows)

    def run(self, rates: np.ndarray) -> dict[str, np.ndarray]:
        """Take a step for each row of `rates`. Returns each step's sums and readings."""
        tables = []
        while len(rates):
            head_only = max(self.network.plan.head_only_steps - self._step, 0)
            count = min(head_only or len(rates), self.feed.most_steps_per_call)
            some, rates = np.split(rates, [count])
            rows, self._rows = np.split(self._rows, [len(some) * self.rows_per_step])
            arguments = map(tf.constant, (rows, np.int32(self._step), some))
            graph = self._head_graph if head_only else self._graph
            tables.append(graph(*arguments, self.feed.source(rows)).numpy())
            self._step += len(some)
        return dict(zip(self._names, np.concatenate(tables).T.astype(float), strict=True))

    def has_hidden_randomness(self) -> bool:
        functions = self._graph.graph.as_graph_def().library.function
        return any(op.op.startswith(HIDDEN_RANDOMNESS) for f in functions for op in f.node_def)

    def _steps(
        self,
        learning: list[tf.Variable],
        rows: tf.Tensor,
        first_step: tf.Tensor,
        rates: tf.Tensor,
        source: Any,
    ) -> tf.Tensor:
        def step(i: tf.Tensor, table: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            part = slice(i * self.rows_per_step, (i + 1) * self.rows_per_step)
            x, targets = self._inputs(source, rows[part], part, first_step + i)
            differentiate = self._accumulated if self.accumulate > 1 else self._batch
            gradients, sums = differentiate(learning, x, targets)
            readings = sums | self.updater.apply(gradients, rates[i])
            self._names = list(readings)
            return i + 1, table.write(i, tf.stack(list(readings.values())))

        count = tf.shape(rates)[0]
        start = (0, tf.TensorArray(tf.float32, size=count))
        return tf.while_loop(lambda i, _: i < count, step, start, parallel_iterations=1)[1].stack()

    def _inputs(
        self, source: Any, rows: tf.Tensor, part: slice, step: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.device("CPU"):
            x, y = self.feed.fetch(source, rows, part), tf.gather(self.y, rows)
        if self.augmenter is None:
            return x, self.objective.targets(y)
        epoch = step // self.network.plan.timeline.steps_per_epoch
        return self.augmenter(x, self.objective.targets(y), rows + epoch, step)

    def _batch(
        self, learning: list[tf.Variable], x: tf.Tensor, targets: tf.Tensor, share: Any = None
    ) -> tuple[Gradients, Sums]:
        def gradients(x: tf.Tensor, targets: tf.Tensor, share: Any) -> tuple[Gradients, Sums]:
            with tf.GradientTape() as tape:
                outputs = (self.start or self.network).outputs(x, training=True)
                loss, sums = self.objective.measure(outputs, targets, training=True)
                loss = self.updater.scaled(loss if share is None else loss * share)
            found = dict(zip(map(id, learning), tape.gradient(loss, learning), strict=True))
            return [found.get(id(weight)) for weight in self.updater.weights], sums

        if uses_xla(self.network.core):
            gradients = tf.function(gradients, jit_compile=True, autograph=False)
        return self.replicas.summed(gradients, x, targets, share)

    def _accumulated(
        self, learning: list[tf.Variable], x: tf.Tensor, targets: tf.Tensor
    ) -> tuple[Gradients, Sums]:
        """The gradient of the mean loss over all the rows, a batch at a time."""
        count = tf.shape(x)[0]

        @tf.function(autograph=False)
        def batch(start: tf.Tensor) -> tuple[dict[int, Any], Sums]:
            some = slice(start, start + self.batch_size)
            share = tf.cast(tf.minimum(count - start, self.batch_size) / count, tf.float32)
            gradients, sums = self._batch(learning, x[some], targets[some], share)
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
