"""Builds and fits a model from typed settings. Only `plan` loads no TensorFlow."""
