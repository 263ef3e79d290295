"""3 × 3 convolutions of many channels, by way of `fewer_products`, as TensorFlow's own ops."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from keras import layers

from stepwell import internals
from stepwell.engine.stand_ins.fewer_products import TAPS, Scheme, cheapest


class Origin(NamedTuple):
    """What a batch norm needs to fold itself into the convolution before it."""

    kernel: tf.Tensor
    convolve: Callable[[tf.Tensor], tf.Tensor]


def origin_of(x: tf.Tensor) -> Origin | None:
    return getattr(x, "stepwell_origin", None)


def with_fewer_products(layer: layers.Conv2D, x: tf.Tensor, rows: int) -> tf.Tensor | None:
    sides, padding = tuple(x.shape[1:3]), int(layer.padding == "same")
    fits = (layer.kernel_size, layer.strides) == ((TAPS, TAPS), (1, 1))
    if not (scheme := fits and cheapest(sides, padding, rows, *layer.kernel.shape[2:])):
        return None
    result_sides = [side + 2 * padding - TAPS + 1 for side in sides]
    convolve = functools.partial(_convolved, scheme, result_sides, x)
    outputs = convolve(kernel := tf.convert_to_tensor(layer.kernel))
    outputs.stepwell_origin = Origin(kernel, convolve)
    return tf.nn.bias_add(outputs, layer.bias) if layer.use_bias else outputs


def _convolved(scheme: Scheme, sides: list[int], x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    points, channels = len(scheme.kernel), kernel.shape[2:]
    bands = [scheme.bands] if scheme.bands > 1 else []
    passes_gradient = internals.needs_gradient(x)

    @tf.custom_gradient
    def multiplied(spread: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
        def expanded(after: tf.Tensor) -> tf.Tensor:
            # Many times the kernel's size, so it is made only when it is needed, and is not kept.
            with tf.control_dependencies([after]):
                return tf.reshape(_along([scheme.kernel], kernel), (points, *channels))

        def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            dspread = tf.matmul(dy, expanded(dy), transpose_b=True)
            with tf.control_dependencies([dspread] if passes_gradient else []):
                dexpanded = tf.matmul(spread, dy, transpose_a=True)
            dexpanded = tf.reduce_sum(dexpanded, 0) if bands else dexpanded
            return dspread, tf.reshape(_along([scheme.kernel.T], dexpanded), kernel.shape)

        return spread @ expanded(spread), gradients

    spread = _along(scheme.there, tf.transpose(x, (1, 2, 0, 3)))
    products = multiplied(tf.reshape(spread, (*bands, points, -1, channels[0])), kernel)
    outputs = tf.reshape(_along(scheme.back, products), (*sides, -1, channels[1]))
    return tf.transpose(outputs, (2, 0, 1, 3))


def _along(matrices: list[np.ndarray], x: tf.Tensor) -> tf.Tensor:
    """Each matrix applied to one of the leading axes."""
    done: list[int] = []
    for matrix in matrices:
        x = tf.matmul(matrix.astype(np.float32), tf.reshape(x, (*done, matrix.shape[1], -1)))
        done.append(len(matrix))
    return x
