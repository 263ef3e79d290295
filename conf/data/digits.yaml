# @package _global_
# 1,797 handwritten digits of 8 x 8 pixels. They ship with scikit-learn.
defaults:
  - override /model: cnn

data:
  name: digits
  val_split: 0.1
  test_split: 0
  split_seed: 0
  folds: null
  fold: 0
  normalize: standard
