"""Composing the config with Hydra, and checking it. Loads no TensorFlow."""
