"""Convolutions: compiled where they are narrow, and by way of `fewer_products` where wide."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from keras import layers

from stepwell import internals, kernels
from stepwell.engine import runtime
from stepwell.engine.stand_ins.sequences import projected
from stepwell.engine.stand_ins.tails import Tail
from stepwell.engine.stand_ins.wide import with_fewer_products
from stepwell.engine.tracing import StandIn

LARGEST_FIRST_PATCH = 80
# A kernel's points must stay in a core's cache, and few channels do not repay the transforms.
FEWEST_CHANNELS, MOST_CHANNEL_PAIRS = 12, 128 * 128


def convolution(layer: layers.Conv2D, rows: int) -> StandIn | None:
    """Only in float32, since the way back magnifies rounding. A GPU's library does this itself."""
    is_plain = layer.dilation_rate == (1, 1) and layer.groups == 1 and not layer.lora_enabled
    is_plain = is_plain and layer.data_format == "channels_last"
    if not is_plain or layer.compute_dtype != "float32" or runtime.gpus():
        return None
    stock = layer.call

    def call(inputs: tf.Tensor) -> tf.Tensor:
        if None in inputs.shape[1:] or inputs.dtype != tf.float32:
            return stock(inputs)
        outputs = _compiled(layer, inputs) if kernels.take(inputs) else None
        outputs = with_fewer_products(layer, inputs, rows) if outputs is None else outputs
        return stock(inputs) if outputs is None else layer.activation(outputs)

    return call


def _compiled(layer: layers.Conv2D, x: tf.Tensor) -> tf.Tensor | None:
    kernel = tf.convert_to_tensor(layer.kernel)
    bias = tf.convert_to_tensor(layer.bias) if layer.use_bias else None
    taps, (inputs, outputs) = layer.kernel_size, kernel.shape[2:]
    sides = layer.compute_output_shape(tuple(x.shape))[1:3]
    padding = [
        max((side - 1) * stride + size - given, 0)
        for side, stride, size, given in zip(sides, layer.strides, taps, x.shape[1:3], strict=True)
    ]
    is_thin = math.prod(taps) * inputs <= LARGEST_FIRST_PATCH and inputs < FEWEST_CHANNELS
    if is_thin and not internals.needs_gradient(x):
        padded = tf.pad(x, [(0, 0), *((n // 2, n - n // 2) for n in padding), (0, 0)])
        patches = kernels.first_layer.Patches(padded, taps, layer.strides, sides)
        return Tail(patches, tf.reshape(kernel, (-1, outputs)), bias).tensor()
    is_narrow = min(inputs, outputs) >= FEWEST_CHANNELS and inputs * outputs <= MOST_CHANNEL_PAIRS
    if not is_narrow or layer.strides != (1, 1):
        return None
    if taps == (1, 1):
        y = projected(x, kernel[0, 0], None)
    # On fewer pixels some taps have no gradient, and Adam would follow their rounding.
    elif taps in ((3, 3), (5, 5)) and min(x.shape[1:3]) >= taps[0]:
        y = kernels.winograd.convolve(x, kernel, padding[0] // 2)
    else:
        return None
    return y if bias is None else Tail(y, shift=bias).tensor()


def strided_depthwise(layer: layers.DepthwiseConv2D) -> StandIn | None:
    """In bfloat16, the gradient of the inputs falls back to a kernel twenty times slower."""
    is_plain = layer.data_format == "channels_last" and layer.dilation_rate == (1, 1)
    if not is_plain or layer.strides == (1, 1) or layer.compute_dtype != "bfloat16":
        return None
    geometry = ([1, *layer.strides, 1], layer.padding.upper())

    @tf.custom_gradient
    def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            wide = (tf.cast(kernel, tf.float32), tf.cast(dy, tf.float32))
            dx = tf.nn.depthwise_conv2d_backprop_input(tf.shape(x), *wide, *geometry)
            dkernel = tf.nn.depthwise_conv2d_backprop_filter(x, kernel.shape, dy, *geometry)
            return tf.cast(dx, x.dtype), dkernel

        return tf.nn.depthwise_conv2d(x, kernel, *geometry), gradients

    def call(inputs: tf.Tensor) -> tf.Tensor:
        outputs = convolve(inputs, tf.convert_to_tensor(layer.kernel))
        return layer.activation(tf.nn.bias_add(outputs, layer.bias) if layer.use_bias else outputs)

    return call
