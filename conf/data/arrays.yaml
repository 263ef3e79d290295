# @package _global_
# An .npz file with x_train and y_train, and optionally x_val, y_val, x_test and y_test.
defaults:
  - override /model: mlp

data:
  name: arrays
  path: ???
  task: auto
  val_split: 0.1
  test_split: 0
  split_seed: 0
  folds: null
  fold: 0
  normalize: standard
