"""Models as users write them."""

import keras
import tensorflow as tf
from keras import layers


def stack(shape, *body):
    return keras.Sequential([keras.Input(shape), *body])


def linear(shape, outputs):
    return stack(shape, layers.Flatten(), layers.Dense(outputs))


def small(shape, outputs, width=16):
    return stack(shape, layers.Flatten(), layers.Dense(width, "tanh"), layers.Dense(outputs))


def noisy(shape, outputs):
    norm = layers.BatchNormalization(momentum=0.8)
    body = [layers.Conv2D(4, 3), norm, layers.ReLU(), layers.Flatten(), layers.Dropout(0.3)]
    return stack(shape, *body, layers.Dense(outputs))


def complete(shape, outputs):
    """Scales its own inputs and squashes its own outputs."""
    head = layers.Dense(outputs, "softmax")
    return stack(shape, layers.Rescaling(1 / 16), layers.Flatten(), head)


def unadapted(shape, outputs):
    return stack(shape, layers.Normalization(name="own"), layers.Dense(outputs))


def one_output(shape, outputs):
    return stack(shape, layers.Dense(1, "sigmoid"))


def embedded(shape, outputs, count=50):
    body = [layers.Embedding(count, 4, name="table"), layers.Flatten()]
    return stack(shape, *body, layers.Dense(outputs, name="head"))


def transformer(shape, outputs):
    inputs = keras.Input(shape)
    x = layers.Conv2D(32, 3, 2)(inputs)
    x = layers.Reshape((9, 32))(layers.BatchNormalization(momentum=0.5)(x))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    x = layers.Flatten()(layers.Dense(8, "gelu")(x))
    return keras.Model(inputs, layers.Dense(outputs)(x))


def on_a_base(shape, outputs):
    """Keras' own recipe for transfer learning."""
    base = stack(shape, layers.Flatten(), layers.BatchNormalization(name="norm"))
    base.name, inputs = "base", keras.Input(shape)
    x = layers.BatchNormalization(name="norm")(base(inputs, training=False))
    return keras.Model(inputs, layers.Dense(outputs)(x))


def regularised(shape, outputs):
    head = layers.Dense(outputs, kernel_regularizer=keras.regularizers.L2(0.1))
    return stack(shape, layers.Flatten(), head)


def mixed(shape, outputs):
    keras.config.set_dtype_policy("mixed_bfloat16")
    return small(shape, outputs)


def seven_outputs(shape, outputs):
    return linear(shape, 7)


def wrong_input(shape, outputs):
    return linear((28, 28, 1), outputs)


def huge(shape, outputs):
    return stack(shape, layers.Flatten(), layers.Dense(2**40), layers.Dense(outputs))


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, outputs, **kwargs):
        super().__init__(**kwargs)
        self.flatten, self.norm = layers.Flatten(), layers.BatchNormalization(momentum=0.5)
        self.hidden, self.head = layers.Dense(16, "relu"), layers.Dense(outputs)

    def call(self, x, training=False):
        return self.head(self.norm(self.hidden(self.flatten(x)), training=training))


def subclassed(shape, outputs):
    return Subclassed(outputs)


class OwnStep(Subclassed):
    def train_step(self, data):
        return {}


def own_step(shape, outputs):
    return OwnStep(outputs)


@keras.saving.register_keras_serializable("tests")
class GradientPenalty(layers.Layer):
    def build(self, shape):
        self.convolve = layers.Conv2D(16, 3, activation="tanh")
        self.convolve.build(shape)

    def call(self, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = self.convolve(x)
        self.add_loss(tf.reduce_mean(tape.gradient(y, x) ** 2))
        return y

    def compute_output_shape(self, shape):
        return self.convolve.compute_output_shape(shape)


def penalised(input_shape, num_outputs):
    body = [layers.Dense(16), GradientPenalty(), layers.Flatten(), layers.Dense(num_outputs)]
    return keras.Sequential([keras.Input(input_shape), *body])
