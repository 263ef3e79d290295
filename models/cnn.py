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
    stages: int | None,
) -> keras.Model:
    """Stages of convolution, pooling and batch norm: two or more, until 7 × 7 or less is left."""
    inputs, x = image_input(input_shape, "cnn")
    for stage in range(stages or max(2, halvings(x, 7))):
        channels = width * min(2**stage, 8)
        for _ in range(convs - 1):
            x = layers.ReLU()(conv_norm(x, channels))
        # Pooling first leaves batch norm a quarter of the work.
        x = layers.Conv2D(channels, 3, padding="same", use_bias=False)(x)
        x = layers.BatchNormalization(epsilon=1e-5)(layers.MaxPooling2D(padding="same")(x))
        x = layers.ReLU()(x)
    x = layers.Flatten()(x)
    if hidden:
        x = layers.Dense(hidden, use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(epsilon=1e-5)(x))
    x = layers.Dropout(dropout)(x)
    return keras.Model(inputs, layers.Dense(num_outputs)(x), name="cnn")
