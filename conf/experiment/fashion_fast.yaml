# @package _global_
# python train.py experiment=fashion_fast    (or add data=idx data.path=FOLDER)
# Expect over 91% on Fashion-MNIST's test split, in about 15 seconds on two cores.
defaults:
  - override /data: fashion_mnist
  - override /model: cnn
  - override /optimizer: muon
  - override /scheduler: linear

model:
  width: 16
  hidden: 64
  dropout: 0

optimizer:
  lr: 0.01
  momentum: 0.9

scheduler:
  warmup: 5%

train:
  epochs: 2
  batch_size: 256
  label_smoothing: 0.1
  # Two epochs would not repay loading them, let alone compiling them.
  kernels: false
