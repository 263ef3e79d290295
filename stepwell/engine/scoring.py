"""Scoring the model as it is saved: in float32, whatever it trains in."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from stepwell import scores
from stepwell.engine.fast_layers import fast_kernels, uses_xla
from stepwell.engine.frozen import KeptFeatures, find_frozen_start
from stepwell.engine.network import Network
from stepwell.engine.objective import Objective, metrics_from


class Scorer:
    def __init__(self, network: Network) -> None:
        objective, split = Objective(network), network.data.train
        self.extra_metrics = network.plan.extra_metrics
        # Scoring keeps no activations, so a larger batch still fits.
        self.batch_size = 2 * network.plan.settings.train.batch_size

        def batch(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            outputs = (start or network).outputs(x, training=False)
            sums = objective.measure(outputs, objective.targets(y), training=False)[1]
            self._names = list(sums)
            return tf.stack(list(sums.values())), objective.predictions(outputs)

        function = tf.function(batch, jit_compile=uses_xla(network.core), autograph=False)
        specs = [tf.TensorSpec((None, *a.shape[1:]), a.dtype) for a in (split.x, split.y)]
        with fast_kernels(network.core, self.batch_size):
            if start := find_frozen_start(network, training=False):
                specs[0] = tf.TensorSpec((None, *start.shape))
            self._graph = function.get_concrete_function(*specs)
        self._splits = network.data.splits
        self._inputs = {
            name: KeptFeatures(start, some, np.arange(len(some)), self.batch_size)
            if start
            else some.x
            for name, some in self._splits.items()
        }

    def score(
        self, name: str, call_hook: Callable[..., None] = lambda *_: None
    ) -> tuple[dict[str, float], np.ndarray]:
        """A split's metrics, and the model's outputs."""
        split, x = self._splits[name], self._inputs[name]
        total, outputs = np.zeros(len(self._names)), []
        for batch, start in enumerate(range(0, len(split), self.batch_size)):
            call_hook("on_test_batch_begin", batch, {})
            rows = slice(start, start + self.batch_size)
            sums, some = self._graph(tf.constant(x[rows]), tf.constant(split.y[rows]))
            total += sums.numpy()
            outputs.append(some.numpy())
            metrics = metrics_from(dict(zip(self._names, total.tolist(), strict=True)))
            call_hook("on_test_batch_end", batch, dict(metrics))
        whole = np.concatenate(outputs)
        return metrics | {n: scores.score(n, split.y, whole) for n in self.extra_metrics}, whole
