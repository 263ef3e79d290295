"""The built-in architectures: plain arguments in, a Keras model that returns logits out."""

from collections.abc import Callable

import keras

from .cnn import cnn
from .mlp import mlp
from .mobilenet import mobilenet
from .resnet import resnet
from .tabular import tabular
from .timm_resnet import timm_resnet

__all__ = ["BUILT_IN", "tabular", "timm_resnet"]

BUILT_IN: dict[str, Callable[..., keras.Model]] = {
    "cnn": cnn,
    "mlp": mlp,
    "mobilenet": mobilenet,
    "resnet": resnet,
}
