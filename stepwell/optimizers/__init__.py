"""Keras optimizers that follow PyTorch's update rules, on TensorFlow's fused kernels."""

from stepwell.optimizers.adam import Adam, AdamW
from stepwell.optimizers.muon import Muon
from stepwell.optimizers.sgd import SGD
from stepwell.optimizers.sparse import SparseAdamW

__all__ = ["SGD", "Adam", "AdamW", "Muon", "SparseAdamW"]
