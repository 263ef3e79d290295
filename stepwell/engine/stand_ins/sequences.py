"""Embeddings, and the layers of a transformer, on matrices with a row for each position."""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from stepwell import internals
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
    kept = 0.5 * tf.math.erfc(x * -math.sqrt(0.5))

    def gradient(dy: tf.Tensor) -> tf.Tensor:
        return dy * (kept + x * tf.exp(-0.5 * tf.square(x) - math.log(2 * math.pi) / 2))

    return x * kept, gradient


def dense_on_rows(layer: layers.Dense) -> StandIn | None:
    """Keras multiplies each sequence apart, and then sums the kernel's gradient over them."""
    if layer.lora_enabled or layer.quantization_mode:
        return None
    stock = layer.call

    def call(inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        is_sequence = isinstance(inputs, tf.Tensor) and inputs.shape.rank > 2
        if not is_sequence or inputs.dtype != layer.compute_dtype:
            return stock(inputs)
        rows = tf.reshape(inputs, (-1, layer.kernel.shape[0])) @ tf.convert_to_tensor(layer.kernel)
        rows = tf.nn.bias_add(rows, layer.bias) if layer.use_bias else rows
        outputs = tf.reshape(rows, tf.concat([tf.shape(inputs)[:-1], [layer.units]], axis=0))
        outputs.set_shape((*inputs.shape[:-1], layer.units))
        return (_gelu if layer.activation is keras.activations.gelu else layer.activation)(outputs)

    return call


def layer_norm(layer: layers.LayerNormalization) -> StandIn | None:
    """With the gradient in closed form, which takes a third of the passes over memory."""
    if list(layer.axis) != [-1] or layer.rms_scaling or not (layer.scale and layer.center):
        return None
    width = layer.gamma.shape[0]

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
        rows = tf.reshape(tf.cast(inputs, tf.float32), (-1, width))
        rows = normalise(rows, *map(tf.convert_to_tensor, (layer.gamma.value, layer.beta.value)))
        outputs = tf.reshape(tf.cast(rows, layer.compute_dtype), tf.shape(inputs))
        outputs.set_shape(inputs.shape)
        return outputs

    return call


def attention_by_head(layer: layers.MultiHeadAttention) -> StandIn | None:
    """Heads are moved to the front once, where each einsum and its gradient would move them."""
    config, stock = layer.get_config(), layer.call
    if config["use_gate"] or config["sliding_window"] or tuple(config["attention_axes"]) != (1,):
        return None
    dropouts = [child for child in internals.children(layer) if isinstance(child, layers.Dropout)]

    def call(query: Any, value: Any, key: Any = None, training: Any = None, **others: Any) -> Any:
        is_plain = all(other is None or other is False for other in others.values())
        if not is_plain or query.shape.rank != 3:
            return stock(query, value, key, training=training, **others)
        projected = layer.query_dense(query), layer.key_dense(value if key is None else key)
        q, k, v = (tf.transpose(x, (0, 2, 1, 3)) for x in (*projected, layer.value_dense(value)))
        scores = tf.matmul(q * config["key_dim"] ** -0.5, k, transpose_b=True)
        weights = tf.nn.softmax(tf.cast(scores, tf.float32))
        for dropout in dropouts:
            weights = dropout(weights, training=training)
        return layer.output_dense(tf.transpose(tf.cast(weights, v.dtype) @ v, (0, 2, 1, 3)))

    return call
