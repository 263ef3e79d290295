"""Faster calls for stock layers. Each maker returns None for a layer that it does not fit."""

import functools
from collections.abc import Callable
from typing import Any

from keras import layers

from stepwell.engine.stand_ins import attention, batch_norm, convolution, images, sequences
from stepwell.engine.tracing import StandIn


def makers(rows: int) -> dict[type, Callable[[Any], StandIn | None]]:
    """For batches of about so many rows."""
    return {
        layers.Conv2D: functools.partial(convolution.with_fewer_products, rows=rows),
        layers.BatchNormalization: batch_norm.fused_batch_norm,
        layers.DepthwiseConv2D: images.strided_depthwise,
        layers.MaxPooling2D: images.pool_before_relu,
        layers.Embedding: sequences.gather_in_place,
        layers.Dense: sequences.dense_on_rows,
        layers.LayerNormalization: sequences.layer_norm,
        layers.MultiHeadAttention: attention.attention_by_head,
    }
