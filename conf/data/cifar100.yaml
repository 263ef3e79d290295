# @package _global_
# Downloaded by keras.datasets.
defaults:
  - override /model: resnet

data:
  name: cifar100
  val_split: 0.1
  test_split: 0
  split_seed: 0
  folds: null
  fold: 0
  normalize: standard
