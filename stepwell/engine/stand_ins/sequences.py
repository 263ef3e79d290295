"""Embeddings, and the layers of a transformer, on matrices with a row for each position."""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from stepwell.engine.tracing import StandIn


def gather_in_place(layer: layers.Embedding) -> StandIn | None:
    """Keras reads the whole table, which TensorFlow copies once it is updated by rows."""
    if layer.lora_enabled or layer.quantization_mode:
        return None
    table = layer.embeddings.value

    def call(inputs: tf.Tensor) -> tf.Tensor:
        ids = inputs if inputs.dtype in (tf.int32, tf.int64) else tf.cast(inputs, tf.int32)
        ids = tf.where(ids < 0, ids + layer.input_dim, ids)
        return tf.cast(tf.gather(table, ids), layer.compute_dtype)

    return call


@tf.custom_gradient
def _gelu(x: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
    kept = 0.5 + 0.5 * tf.math.erf(x * math.sqrt(0.5))

    def gradient(dy: tf.Tensor) -> tf.Tensor:
        return dy * (kept + x * tf.exp(-0.5 * tf.square(x) - math.log(2 * math.pi) / 2))

    return x * kept, gradient


def projected(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | None, axes: int = 1) -> tf.Tensor:
    """The last `axes` of `x` times the first of `kernel`, as one matrix product."""
    shape = kernel.shape[axes:]
    matrix = tf.reshape(kernel, (-1, shape.num_elements()))
    rows = tf.reshape(x, (-1, matrix.shape[0])) @ matrix
    rows = rows if bias is None else tf.nn.bias_add(rows, tf.reshape(bias, [-1]))
    outputs = tf.reshape(rows, tf.concat([tf.shape(x)[:-axes], shape], axis=0))
    outputs.set_shape((*x.shape[:-axes], *shape))
    return outputs


def dense_on_rows(layer: layers.Dense) -> StandIn | None:
    """Keras multiplies each sequence apart, and then sums the kernel's gradient over them."""
    if layer.lora_enabled or layer.quantization_mode:
        return None
    stock = layer.call

    def call(inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        is_sequence = isinstance(inputs, tf.Tensor) and inputs.shape.rank > 2
        if not is_sequence or inputs.dtype != layer.compute_dtype:
            return stock(inputs)
        bias = tf.convert_to_tensor(layer.bias) if layer.use_bias else None
        outputs = projected(inputs, tf.convert_to_tensor(layer.kernel), bias)
        return (_gelu if layer.activation is keras.activations.gelu else layer.activation)(outputs)

    return call


def layer_norm(layer: layers.LayerNormalization) -> StandIn | None:
    """With the gradient in closed form, which takes a third of the passes over memory."""
    if len(layer.axis) > 1 or layer.rms_scaling or not (layer.scale and layer.center):
        return None
    stock, width = layer.call, layer.gamma.shape[0]

    @tf.custom_gradient
    def normalise(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tuple[tf.Tensor, Any]:
        centred = x - tf.reduce_mean(x, axis=1, keepdims=True)
        factor = tf.math.rsqrt(tf.reduce_mean(tf.square(centred), 1, keepdims=True) + layer.epsilon)
        unit = centred * factor

        def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
            weighted, shares = dy * unit, gamma[:, None] / width
            dx = (dy * gamma - dy @ shares - unit * (weighted @ shares)) * factor
            return dx, tf.reduce_sum(weighted, axis=0), tf.reduce_sum(dy, axis=0)

        return tf.nn.bias_add(unit * gamma, beta), gradients

    def call(inputs: tf.Tensor) -> tf.Tensor:
        if layer.axis[0] != inputs.shape.rank - 1:
            return stock(inputs)
        rows = tf.reshape(tf.cast(inputs, tf.float32), (-1, width))
        rows = normalise(rows, *map(tf.convert_to_tensor, (layer.gamma.value, layer.beta.value)))
        outputs = tf.reshape(tf.cast(rows, layer.compute_dtype), tf.shape(inputs))
        outputs.set_shape(inputs.shape)
        return outputs

    return call
