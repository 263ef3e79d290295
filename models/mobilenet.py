import keras
from keras import layers

from .blocks import conv_norm, halvings, image_input

# Each block's channels and stride, from Howard et al.'s MobileNet.
BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)]
BLOCKS += [(512, 1)] * 5 + [(1024, 2), (1024, 1)]


def mobilenet(
    input_shape: tuple[int, ...], num_outputs: int, width_multiplier: float, dropout: float
) -> keras.Model:
    """Small images skip the first strides, so that about 4 × 4 is left at the end."""

    def scaled(width: int) -> int:
        return max(8, round(width * width_multiplier / 8) * 8)

    inputs, x = image_input(input_shape, "mobilenet")
    skipped = max(0, 5 - halvings(x, 4))
    strides = iter([1] * skipped + [2] * 5)
    x = layers.ReLU(6)(conv_norm(x, scaled(32), stride=next(strides)))
    for width, stride in BLOCKS:
        stride = next(strides) if stride == 2 else 1
        x = layers.DepthwiseConv2D(3, stride, padding="same", use_bias=False)(x)
        x = layers.ReLU(6)(layers.BatchNormalization(epsilon=1e-5)(x))
        x = layers.ReLU(6)(conv_norm(x, scaled(width), size=1))
    x = layers.Dropout(dropout)(layers.GlobalAveragePooling2D()(x))
    return keras.Model(inputs, layers.Dense(num_outputs)(x), name="mobilenet")
