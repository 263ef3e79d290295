"""Faster calls for stock layers. Each maker returns None for a layer that it does not fit."""

from collections.abc import Callable
from typing import Any

from keras import layers

from stepwell.engine.stand_ins import batch_norm, images, sequences
from stepwell.engine.tracing import StandIn

STAND_INS: dict[type, Callable[[Any], StandIn | None]] = {
    layers.BatchNormalization: batch_norm.fused_batch_norm,
    layers.DepthwiseConv2D: images.strided_depthwise,
    layers.MaxPooling2D: images.pool_before_relu,
    layers.Embedding: sequences.gather_in_place,
    layers.Dense: sequences.dense_on_rows,
    layers.LayerNormalization: sequences.layer_norm,
    layers.MultiHeadAttention: sequences.attention_by_head,
}
