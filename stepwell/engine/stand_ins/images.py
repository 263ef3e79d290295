"""Pooling and depthwise convolution."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from keras import layers

from stepwell.engine.tracing import StandIn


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


def pool_before_relu(layer: layers.MaxPooling2D) -> StandIn:
    """The largest of the rectified values is the rectified largest, and there are fewer to do."""
    stock = layer.call

    def call(inputs: tf.Tensor) -> tf.Tensor:
        if not tf.is_symbolic_tensor(inputs) or inputs.op.type != "Relu":
            return stock(inputs)
        return tf.nn.relu(stock(inputs.op.inputs[0]))

    return call
