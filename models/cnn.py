import keras
from keras import layers

from .blocks import conv_norm, halvings, image_input


def cnn(
    input_shape: tuple[int, ...],
    num_outputs: int,
    width: int,
    convs: int,
    hidden: int,
    dropout: float,
) -> keras.Model:
    """Stages of convolution, batch norm and pooling: two or more, until 7 × 7 or less is left."""
    inputs, x = image_input(input_shape, "cnn")
    for stage in range(max(2, halvings(x, 7))):
        for _ in range(convs):
            x = layers.ReLU()(conv_norm(x, width * min(2**stage, 8)))
        x = layers.MaxPooling2D(padding="same")(x)
    x = layers.Flatten()(x)
    if hidden:
        x = layers.Dense(hidden, use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(epsilon=1e-5)(x))
    x = layers.Dropout(dropout)(x)
    return keras.Model(inputs, layers.Dense(num_outputs)(x), name="cnn")
