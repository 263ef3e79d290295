"""3 × 3 convolutions of many channels, by way of `fewer_products`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from keras import layers

from stepwell.engine import runtime
from stepwell.engine.stand_ins.fewer_products import TAPS, Scheme, cheapest
from stepwell.engine.tracing import StandIn


class Origin(NamedTuple):
    """What a batch norm needs to fold itself into the convolution before it."""

    kernel: tf.Tensor
    convolve: Callable[[tf.Tensor], tf.Tensor]


def origin_of(x: tf.Tensor) -> Origin | None:
    return getattr(x, "stepwell_origin", None)


def with_fewer_products(layer: layers.Conv2D, rows: int) -> StandIn | None:
    """Only in float32, since the way back magnifies rounding. A GPU's library does this itself."""
    geometry = (layer.kernel_size, layer.strides, layer.dilation_rate, layer.groups)
    is_plain = geometry == ((TAPS, TAPS), (1, 1), (1, 1), 1) and not layer.lora_enabled
    is_plain = is_plain and layer.data_format == "channels_last"
    if not is_plain or layer.compute_dtype != "float32" or runtime.gpus():
        return None
    stock, padding = layer.call, int(layer.padding == "same")

    def call(inputs: tf.Tensor) -> tf.Tensor:
        sides = tuple(inputs.shape[1:3])
        is_known = None not in sides and inputs.dtype == tf.float32
        scheme = is_known and cheapest(sides, padding, rows, *layer.kernel.shape[2:])
        if not scheme:
            return stock(inputs)
        result_sides = [side + 2 * padding - TAPS + 1 for side in sides]
        convolve = functools.partial(_convolved, scheme, result_sides, inputs)
        outputs = convolve(kernel := tf.convert_to_tensor(layer.kernel))
        outputs.stepwell_origin = Origin(kernel, convolve)
        return layer.activation(tf.nn.bias_add(outputs, layer.bias) if layer.use_bias else outputs)

    return call


def _convolved(scheme: Scheme, sides: list[int], x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    points, channels = len(scheme.kernel), kernel.shape[2:]
    # Or every layer's kernel would be expanded as the step begins, and fill the memory.
    with tf.control_dependencies([x]):
        expanded = tf.reshape(_along([scheme.kernel], kernel), (points, *channels))
    spread = _along(scheme.there, tf.transpose(x, (1, 2, 0, 3)))
    bands = [scheme.bands] if scheme.bands > 1 else []
    products = tf.reshape(spread, (*bands, points, -1, channels[0])) @ expanded
    outputs = tf.reshape(_along(scheme.back, products), (*sides, -1, channels[1]))
    return tf.transpose(outputs, (2, 0, 1, 3))


def _along(matrices: list[np.ndarray], x: tf.Tensor) -> tf.Tensor:
    """Each matrix applied to one of the leading axes."""
    done: list[int] = []
    for matrix in matrices:
        x = tf.matmul(matrix.astype(np.float32), tf.reshape(x, (*done, matrix.shape[1], -1)))
        done.append(len(matrix))
    return x
