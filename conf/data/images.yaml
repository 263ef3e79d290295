# @package _global_
# Class folders of photos, with or without split folders above them.
defaults:
  - override /model: cnn

data:
  name: images
  path: ???
  image_size: 64
  val_split: 0.1
  test_split: 0
  split_seed: 0
  normalize: standard

train:
  batch_size: 32
