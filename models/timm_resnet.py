from collections.abc import Mapping, Sequence

import keras
import numpy as np
from keras import layers

from .blocks import Tensor, image_input


def timm_resnet(
    input_shape: tuple[int, ...],
    weights: Mapping[str, np.ndarray],
    mean: Sequence[float],
    std: Sequence[float],
) -> keras.Model:
    """A ResNet from PyTorch's weights, whose names give its depth. Bytes in, features out."""

    def conv_norm(x: Tensor, conv: str, norm: str, name: str, stride: int = 1) -> Tensor:
        kernel = weights[f"{conv}.weight"].transpose(2, 3, 1, 0)
        size, *_, width = kernel.shape
        # With a stride, Keras' "same" pads one side only.
        is_padded = stride > 1 and size > 1
        x = layers.ZeroPadding2D(size // 2)(x) if is_padded else x
        padding = "valid" if is_padded else "same"
        convolve = layers.Conv2D(
            width, size, stride, padding, use_bias=False, kernel_initializer="zeros", name=name
        )
        normalise = layers.BatchNormalization(epsilon=1e-5, name=f"{name}_norm")
        x = normalise(convolve(x))
        convolve.set_weights([kernel])
        parts = ("weight", "bias", "running_mean", "running_var")
        normalise.set_weights([weights[f"{norm}.{part}"] for part in parts])
        return x

    def block(x: Tensor, key: str, name: str, stride: int) -> Tensor:
        shortcut, depth = x, 3 if f"{key}.conv3.weight" in weights else 2
        if f"{key}.downsample.0.weight" in weights:
            down = f"{key}.downsample"
            shortcut = conv_norm(x, f"{down}.0", f"{down}.1", f"{name}_shortcut", stride)
        for n in range(1, depth + 1):
            own_stride = stride if n == depth - 1 else 1
            x = conv_norm(x, f"{key}.conv{n}", f"{key}.bn{n}", f"{name}_conv{n}", own_stride)
            x = layers.ReLU()(x if n < depth else layers.Add()([x, shortcut]))
        return x

    inputs, x = image_input(input_shape, "pretrained")
    x = layers.Concatenate()([x] * 3) if x.shape[-1] == 1 else x
    x = layers.Normalization(-1, [255 * m for m in mean], [(255 * s) ** 2 for s in std])(x)
    x = layers.ReLU()(conv_norm(x, "conv1", "bn1", "stem", stride=2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage in range(1, 5):
        blocks = {name.split(".")[1] for name in weights if name.startswith(f"layer{stage}.")}
        for n in range(len(blocks)):
            stride = 2 if stage > 1 and n == 0 else 1
            x = block(x, f"layer{stage}.{n}", f"stage{stage}_block{n + 1}", stride)
    return keras.Model(inputs, layers.GlobalAveragePooling2D()(x))
