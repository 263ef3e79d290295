from collections.abc import Sequence

import keras
from keras import layers


def mlp(
    input_shape: tuple[int, ...], num_outputs: int, hidden: Sequence[int], dropout: float
) -> keras.Model:
    inputs = keras.Input(input_shape)
    x = layers.Flatten()(inputs)
    for width in hidden:
        x = layers.Dropout(dropout)(layers.Dense(width, activation="relu")(x))
    return keras.Model(inputs, layers.Dense(num_outputs)(x), name="mlp")
