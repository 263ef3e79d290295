"""Multi-head attention with no mask but the causal one."""

from typing import Any

import tensorflow as tf
from keras import layers

from stepwell import internals, kernels
from stepwell.engine.stand_ins.sequences import projected
from stepwell.engine.tracing import StandIn

HEADS_FIRST = (0, 2, 1, 3)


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
        given = {name for name, other in others.items() if other is not None and other is not False}
        key, drops = value if key is None else key, dropout.rate and training
        is_compiled = all(map(kernels.take, (query, key, value))) and not drops
        is_compiled = is_compiled and layer.compute_dtype == "float32"
        is_compiled = is_compiled and query.shape[0] == key.shape[0] == value.shape[0]
        is_causal = others.get("use_causal_mask") is True and is_compiled
        if len(given) > is_causal or query.shape.rank != 3 or value.shape.rank != 3:
            return stock(query, value, key, training=training, **others)
        q = through(layer.query_dense, query, config["key_dim"] ** -0.5)
        k, v = through(layer.key_dense, key), through(layer.value_dense, value)
        if is_compiled:
            return through(layer.output_dense, kernels.attention.attention(q, k, v, is_causal))
        q, k, v = (tf.transpose(x, HEADS_FIRST) for x in (q, k, v))
        weights = tf.nn.softmax(tf.cast(tf.matmul(q, k, transpose_b=True), tf.float32))
        mixed = dropout(tf.cast(weights, v.dtype), training=training)
        return through(layer.output_dense, tf.transpose(tf.cast(mixed, v.dtype) @ v, HEADS_FIRST))

    return call
