# @package _global_
# python train.py experiment=sgd_one_cycle
# Expect a validation accuracy of 0.98 or more on digits, in a few seconds.
defaults:
  - override /optimizer: sgd
  - override /scheduler: one_cycle

optimizer:
  lr: 0.05
  momentum: 0.9
  nesterov: true
  weight_decay: 5.0e-4

train:
  epochs: 10
