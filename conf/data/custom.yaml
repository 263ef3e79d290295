# @package _global_
# Your function, which returns arrays or tf.data datasets.
defaults:
  - override /model: mlp

data:
  name: custom
  path: ???
  args: {}
  task: auto
  val_split: 0.1
  test_split: 0
  split_seed: 0
  folds: null
  fold: 0
  normalize: standard
