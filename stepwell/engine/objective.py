"""The loss to descend, and the metrics to report, for each task."""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from stepwell.engine.network import Network


class Objective:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.smoothing = network.plan.settings.train.label_smoothing

    def measure(
        self, x: tf.Tensor, y: tf.Tensor, training: bool
    ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """The batch's mean loss, and its sums for `metrics_from`."""
        outputs = self.network.outputs(x, training)
        terms = [tf.reduce_sum(tf.cast(term, tf.float32)) for term in self.network.core.losses]
        penalty = tf.add_n(terms) if terms else 0.0
        rows = tf.cast(tf.shape(y)[0], tf.float32)
        if self.network.data.classes:
            # Validation is never smoothed, so that runs with different smoothing compare.
            losses, hits = self._classify(outputs, y, self.smoothing if training else 0)
            loss = tf.reduce_mean(losses) + penalty
            return loss, {"rows": rows, "loss": loss * rows, "accuracy": tf.reduce_sum(hits)}
        # The gradient comes from the scaled targets. What is reported is in their own units.
        shift, scale = self.network.target_shift, self.network.target_scale
        scaled_errors = outputs - (y - shift.astype(np.float32)) / scale.astype(np.float32)
        errors = scaled_errors * scale.astype(np.float32)
        squared = tf.reduce_mean(tf.square(errors))
        return tf.reduce_mean(tf.square(scaled_errors)) + penalty, {
            "rows": rows,
            "loss": (squared + penalty * float(np.mean(scale**2))) * rows,
            "mae": tf.reduce_mean(tf.abs(errors)) * rows,
            "rmse": squared * rows,
        }

    def _classify(
        self, logits: tf.Tensor, y: tf.Tensor, smoothing: float
    ) -> tuple[tf.Tensor, tf.Tensor]:
        width = self.network.width
        if width == 1:
            guesses = tf.cast(logits[:, 0] > 0, tf.int32)
            wanted = tf.cast(y[:, None], tf.float32)
        else:
            guesses = tf.argmax(logits, axis=1, output_type=tf.int32)
            wanted = tf.one_hot(y, width)
        if smoothing:
            wanted = wanted * (1 - smoothing) + smoothing / max(width, 2)
        if width == 1 or self.network.ending == "sigmoid":
            losses = tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits)
        else:
            losses = tf.nn.softmax_cross_entropy_with_logits(tf.stop_gradient(wanted), logits)
        return losses, tf.cast(guesses == y, tf.float32)


def metrics_from(sums: Mapping[str, float], prefix: str = "") -> dict[str, float]:
    names = [name for name in ("loss", "accuracy", "mae", "rmse") if name in sums]
    means = {name: sums[name] / sums["rows"] for name in names}
    return {
        prefix + name: math.sqrt(mean) if name == "rmse" else mean for name, mean in means.items()
    }
