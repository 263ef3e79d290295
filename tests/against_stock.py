"""A model's outputs, gradients and statistics, with stepwell's rewrites and without."""

import contextlib

import numpy as np
import tensorflow as tf
from keras import layers

from stepwell import internals, kernels
from stepwell.engine.fast_layers import computing_in, fast_kernels


def frozen(layer):
    layer.trainable = False
    return layer


def norm(**arguments):
    return layers.BatchNormalization(
        momentum=0.7, moving_mean_initializer="uniform", gamma_initializer="uniform", **arguments
    )


def outputs_gradients_and_statistics(model, x, training, rewrites, precision, compiles):
    start = [variable.numpy() for variable in model.variables]

    @tf.function(input_signature=[tf.TensorSpec((None, *x.shape[1:]), x.dtype)], autograph=False)
    def step(x):
        with tf.GradientTape() as tape, kernels.allowed(compiles):
            y = tf.cast(model(x, training=training), tf.float32)
            loss = tf.reduce_sum(
                y * tf.sin(tf.reshape(tf.range(tf.size(y), dtype="float32"), tf.shape(y)))
            )
        return [y, *map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights))]

    with computing_in(precision, internals.all_layers(model)), rewrites:
        found = [value.numpy() for value in step(x)] + model.get_weights()
    for variable, value in zip(model.variables, start, strict=True):
        variable.assign(value)
    return found, {op.type for op in step.get_concrete_function().graph.get_operations()}


def assert_matches_stock(model, x, training, precision="float32", tolerance=2e-4, compiles=False):
    """Returns the kinds of op that the rewrites brought in."""
    (stock, stock_ops), (fast, ops) = (
        outputs_gradients_and_statistics(model, x, training, rewrites, precision, compiles)
        for rewrites in (contextlib.nullcontext(), fast_kernels(model, rows=128))
    )
    for expected, found in zip(stock, fast, strict=True):
        np.testing.assert_allclose(found, expected, atol=tolerance * max(np.abs(expected).max(), 1))
    return ops - stock_ops
