"""Faster kernels and a lower precision for stock layers, in force only while a step is traced.

The model itself is never changed, so whatever saves it gets stock float32 layers. Each stand-in
has its layer's maths, and a layer that it does not fit keeps its own `call`.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from stepwell import internals
from stepwell.engine import runtime
from stepwell.engine.tracing import Anatomy, replaced_calls

StandIn = Callable[..., tf.Tensor]
FOLDABLE = ("BiasAdd", "Conv2D", "DepthwiseConv2dNative")


def uses_xla(model: keras.Model) -> bool:
    """Keras' own choice: XLA on a GPU, if every layer can take it."""
    is_possible = runtime.gpus() and not internals.is_deterministic()
    return bool(is_possible) and all(layer.supports_jit for layer in internals.all_layers(model))


@contextlib.contextmanager
def fast_kernels(model: keras.Model) -> Iterator[None]:
    stand_ins = {}
    # XLA fuses the stock layers itself.
    for layer in [] if uses_xla(model) else internals.all_layers(model):
        # A subclass may do anything, so only the exact class counts.
        make = STAND_INS.get(type(layer))
        if make and layer.built and "call" not in vars(layer) and (stand_in := make(layer)):
            stand_ins[layer] = stand_in
    with replaced_calls(stand_ins):
        yield


@contextlib.contextmanager
def computing_in(precision: str, chosen: Sequence[keras.Layer]) -> Iterator[None]:
    before = {layer: layer.dtype_policy for layer in chosen if precision != "float32"}
    for layer in before:
        layer.dtype_policy = f"mixed_{precision}"
    try:
        yield
    finally:
        for layer, policy in before.items():
            layer.dtype_policy = policy


def layers_fit_for_16_bits(anatomy: Anatomy, data_fits: bool) -> list[keras.Layer]:
    """The layers between the first weights and the output layer.

    Before them are raw values and ids, and after them the logits, which both need every bit.
    `data_fits` says whether the data, as it reaches the first weights, can be rounded.
    """
    weighted = anatomy.weighted_calls
    fit: dict[keras.Layer, bool] = {}
    past_the_body = False
    for call in anatomy.calls:
        layer = call.layer
        past_the_body = past_the_body or call is weighted[-1]
        takes_data = isinstance(layer, layers.Embedding) or (
            data_fits and type(layer) in (layers.Dense, layers.Conv1D, layers.Conv2D, layers.Conv3D)
        )
        is_fit = (call.after_weights or takes_data) and layer.compute_dtype == "float32"
        fit[layer] = fit.get(layer, True) and is_fit and not past_the_body
    return [layer for layer in fit if fit[layer]]


def fused_batch_norm(layer: layers.BatchNormalization) -> StandIn | None:
    rank = layer.input_spec.ndim
    if layer.renorm or layer.synchronized or layer.axis % rank != rank - 1 or layer.epsilon < 1e-5:
        return None
    stock, width = layer.call, layer.moving_mean.shape[0]

    def call(inputs: tf.Tensor, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        if mask is not None or not inputs.dtype.is_floating:
            return stock(inputs, training=training, mask=mask)
        learns = bool(training and layer.trainable)
        gamma = layer.gamma.value if layer.scale else tf.ones(width)
        beta = layer.beta.value if layer.center else tf.zeros(width)
        if not learns:
            factor = gamma * tf.math.rsqrt(layer.moving_variance.value + layer.epsilon)
            return _scaled_and_shifted(inputs, factor, beta - layer.moving_mean.value * factor)
        images = inputs if rank == 4 else tf.reshape(inputs, (-1, 1, 1, width))
        outputs, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=images,
            scale=gamma,
            offset=beta,
            mean=tf.zeros(0),
            variance=tf.zeros(0),
            epsilon=layer.epsilon,
        )
        # The kernel returns the unbiased variance, and Keras keeps the biased one.
        count = tf.cast(tf.reduce_prod(tf.shape(images)[:3]), tf.float32)
        variance = tf.math.multiply_no_nan(variance, 1 - 1 / count)
        for moving, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
            moving.value.assign_sub((moving.value - value) * (1 - layer.momentum), read_value=False)
        if rank == 4:
            return outputs
        return tf.ensure_shape(tf.reshape(outputs, tf.shape(inputs)), inputs.shape)

    return call


def _scaled_and_shifted(x: tf.Tensor, factor: tf.Tensor, shift: tf.Tensor) -> tf.Tensor:
    """`x * factor + shift`, folded into the convolution that made `x`, if one did."""
    is_here = tf.is_symbolic_tensor(x) and x.graph is tf.compat.v1.get_default_graph()
    op = x.op if is_here and x.op.type in FOLDABLE else None
    if op is None or op.get_attr("data_format") != b"NHWC":
        return tf.cast(tf.nn.bias_add(tf.cast(x, tf.float32) * factor, shift), x.dtype)
    source, weights = op.inputs[0], tf.cast(op.inputs[1], tf.float32)
    if op.type == "BiasAdd":
        return _scaled_and_shifted(source, factor, shift + weights * factor)
    per_output = factor if op.type == "Conv2D" else tf.reshape(factor, weights.shape[2:])
    geometry = {a: op.get_attr(a) for a in ("strides", "padding", "explicit_paddings", "dilations")}
    kernel = tf.cast(weights * per_output, x.dtype)
    convolved = getattr(tf.raw_ops, op.type)(input=source, filter=kernel, **geometry)
    return tf.nn.bias_add(convolved, tf.cast(shift, x.dtype))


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


STAND_INS: dict[type, Callable[[Any], StandIn | None]] = {
    layers.BatchNormalization: fused_batch_norm,
    layers.DepthwiseConv2D: strided_depthwise,
    layers.MaxPooling2D: pool_before_relu,
    layers.Embedding: gather_in_place,
}
