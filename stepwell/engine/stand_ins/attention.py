"""Multi-head attention with no mask."""

from typing import Any

import tensorflow as tf
from keras import layers

from stepwell import internals
from stepwell.engine.stand_ins.sequences import projected
from stepwell.engine.tracing import StandIn

HEADS_FIRST = (0, 2, 1, 3)


def _softmax(scores: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.nn.softmax(tf.cast(scores, tf.float32)), scores.dtype)


@tf.custom_gradient
def _attended(scores: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, Any]:
    weights = _softmax(scores)
    outputs = weights @ values

    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # The softmax's sum over keys equals this one over features, which is shorter.
        mean = tf.reduce_sum(dy * outputs, axis=-1, keepdims=True)
        dscores = weights * (tf.matmul(dy, values, transpose_b=True) - mean)
        return dscores, tf.matmul(weights, dy, transpose_a=True)

    return outputs, gradients


def attention_by_head(layer: layers.MultiHeadAttention) -> StandIn | None:
    """Heads are moved to the front once, where each einsum and its gradient would move them."""
    config, stock = layer.get_config(), layer.call
    if config["use_gate"] or config["sliding_window"] or tuple(config["attention_axes"]) != (1,):
        return None
    denses = (layer.query_dense, layer.key_dense, layer.value_dense, layer.output_dense)
    if any(d.lora_enabled or d.quantization_mode or d.activity_regularizer for d in denses):
        return None
    (dropout,) = (child for child in internals.children(layer) if isinstance(child, layers.Dropout))

    def through(dense: layers.EinsumDense, x: tf.Tensor, scale: float = 1) -> tf.Tensor:
        x = tf.cast(x, layer.compute_dtype)
        kernel, bias = (
            None if weight is None else tf.cast(tf.convert_to_tensor(weight) * scale, x.dtype)
            for weight in (dense.kernel, dense.bias)
        )
        return projected(x, kernel, bias, axes=x.shape.rank - 2)

    def call(query: Any, value: Any, key: Any = None, training: Any = None, **others: Any) -> Any:
        is_plain = all(other is None or other is False for other in others.values())
        if not is_plain or query.shape.rank != 3 or value.shape.rank != 3:
            return stock(query, value, key, training=training, **others)
        q = through(layer.query_dense, query, config["key_dim"] ** -0.5)
        k = through(layer.key_dense, value if key is None else key)
        v = through(layer.value_dense, value)
        q, k, v = (tf.transpose(x, HEADS_FIRST) for x in (q, k, v))
        scores = tf.matmul(q, k, transpose_b=True)
        if dropout.rate:
            mixed = tf.cast(dropout(_softmax(scores), training=training), v.dtype) @ v
        else:
            mixed = _attended(scores, v)
        return through(layer.output_dense, tf.transpose(mixed, HEADS_FIRST))

    return call
