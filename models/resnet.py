import keras
from keras import layers

from .blocks import Tensor, conv_norm, halvings, image_input


def resnet(input_shape: tuple[int, ...], num_outputs: int, depth: int, width: int) -> keras.Model:
    """He et al.'s ResNet for small images: three stages of `(depth - 2) / 6` blocks.

    Larger images are first brought down to 56 pixels or less by strided convolutions.
    """
    inputs, x = image_input(input_shape, "resnet")
    for stride in [2] * halvings(x, 56) or [1]:
        x = layers.ReLU()(conv_norm(x, width, stride=stride))
    for stage in range(3):
        for block in range((depth - 2) // 6):
            x = residual_block(x, width * 2**stage, stride=2 if stage and not block else 1)
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(inputs, layers.Dense(num_outputs)(x), name="resnet")


def residual_block(x: Tensor, width: int, stride: int) -> Tensor:
    shortcut = x if stride == 1 else conv_norm(x, width, size=1, stride=stride)
    x = layers.ReLU()(conv_norm(x, width, stride=stride))
    return layers.ReLU()(layers.Add()([conv_norm(x, width), shortcut]))
