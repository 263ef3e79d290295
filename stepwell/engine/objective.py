"""The loss to descend, and the metrics to report, for each task."""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from stepwell.engine.network import Network

FOCAL_GAMMA = 2
Sums = dict[str, tf.Tensor]


class Objective:
    """Validation is never smoothed or weighted, so that runs with other settings compare."""

    def __init__(self, network: Network) -> None:
        self.network, self.settings = network, network.plan.settings.train
        self.shift = network.target_shift.astype(np.float32)
        self.scale = network.target_scale.astype(np.float32)
        self.is_sigmoid = network.width == 1 or network.ending == "sigmoid"

    def targets(self, y: tf.Tensor) -> tf.Tensor:
        """A row of floats for each row, which augmentation may mix."""
        return tf.one_hot(y, self.network.data.num_outputs) if self.network.data.classes else y

    def predictions(self, outputs: tf.Tensor) -> tf.Tensor:
        """What the saved model returns."""
        if not self.network.data.classes:
            return outputs * self.scale + self.shift
        return tf.sigmoid(outputs) if self.is_sigmoid else tf.nn.softmax(outputs)

    def measure(
        self, outputs: tf.Tensor, targets: tf.Tensor, training: bool
    ) -> tuple[tf.Tensor, Sums]:
        """The batch's mean loss, and its sums for `metrics_from`."""
        terms = [tf.reduce_sum(tf.cast(term, tf.float32)) for term in self.network.core.losses]
        penalty = tf.add_n(terms) if terms else 0.0
        rows = tf.cast(tf.shape(targets)[0], tf.float32)
        if self.network.data.classes:
            loss = tf.reduce_mean(self._class_losses(outputs, targets, training)) + penalty
            guesses = outputs[:, 0] > 0 if self.network.width == 1 else tf.argmax(outputs, axis=1)
            hits = tf.cast(tf.cast(guesses, tf.int64) == tf.argmax(targets, axis=1), tf.float32)
            return loss, {"rows": rows, "loss": loss * rows, "accuracy": tf.reduce_sum(hits)}
        # The gradient comes from the scaled targets. What is reported is in their own units.
        scaled_errors = outputs - (targets - self.shift) / self.scale
        errors, losses = scaled_errors * self.scale, self._value_losses(scaled_errors) + penalty
        units = self.scale ** (1 if self.settings.loss == "mae" else 2)
        return tf.reduce_mean(losses), {
            "rows": rows,
            "loss": tf.reduce_mean(losses * units) * rows,
            "mae": tf.reduce_mean(tf.abs(errors)) * rows,
            "rmse": tf.reduce_mean(tf.square(errors)) * rows,
        }

    def _value_losses(self, errors: tf.Tensor) -> tf.Tensor:
        if self.settings.loss == "mse":
            return tf.square(errors)
        size = tf.abs(errors)
        return size if self.settings.loss == "mae" else tf.where(size < 1, size**2 / 2, size - 0.5)

    def _class_losses(self, logits: tf.Tensor, targets: tf.Tensor, training: bool) -> tf.Tensor:
        smoothing = self.settings.label_smoothing if training else 0
        count = self.network.data.num_outputs
        wanted = targets * (1 - smoothing) + smoothing / count if smoothing else targets
        if self.is_sigmoid:
            wanted = wanted[:, -self.network.width :]
            # Each output is a choice between two classes.
            wanted = tf.stack([1 - wanted, wanted], axis=-1)
            logits = tf.stack([tf.zeros_like(logits), logits], axis=-1)
        if self.settings.loss == "focal":
            logs = tf.nn.log_softmax(logits)
            losses = -tf.reduce_sum(wanted * (1 - tf.exp(logs)) ** FOCAL_GAMMA * logs, axis=-1)
        else:
            losses = tf.nn.softmax_cross_entropy_with_logits(tf.stop_gradient(wanted), logits)
        losses = tf.reduce_mean(losses, axis=1) if self.is_sigmoid else losses
        if training and self.settings.class_weights == "balanced":
            sizes = np.bincount(self.network.data.train.y, minlength=count)
            weights = sizes.sum() / (count * np.maximum(sizes, 1))
            losses *= tf.linalg.matvec(targets, weights.astype(np.float32))
        return losses


def metrics_from(sums: Mapping[str, float]) -> dict[str, float]:
    names = [name for name in ("loss", "accuracy", "mae", "rmse") if name in sums]
    means = {name: sums[name] / sums["rows"] for name in names}
    return {name: math.sqrt(mean) if name == "rmse" else mean for name, mean in means.items()}
