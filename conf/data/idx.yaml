# @package _global_
# A folder of MNIST-format files.
defaults:
  - override /model: cnn

data:
  name: idx
  path: ???
  val_split: 0.1
  test_split: 0
  split_seed: 0
  folds: null
  fold: 0
  normalize: standard
