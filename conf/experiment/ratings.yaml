# @package _global_
# python train.py experiment=ratings data.path=FILE data.target=rating data.features=[userId,movieId]
defaults:
  - override /data: table
  - override /model: tabular
  - override /optimizer: adam_sparse

model:
  hidden: []
  embedding: 32
  interactions: true

optimizer:
  sparse:
    lr: 0.01
    weight_decay: 1

train:
  epochs: 10
  batch_size: 256
