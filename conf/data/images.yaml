# @package _global_
# Class folders of photos, with or without split folders above them; or a CSV of paths and labels.
defaults:
  - override /model: pretrained
  - override /augment: light

data:
  name: images
  path: ???
  image_size: 192
  class_level: first
  target: null
  group: null
  val_split: 0.1
  test_split: 0
  split_seed: 0
  folds: null
  fold: 0
  normalize: standard

train:
  epochs: auto
  batch_size: 32
