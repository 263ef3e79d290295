# @package _global_
# python train.py experiment=ratings data.path=FILE data.target=rating data.features=[userId,movieId]
# On MovieLens' 100,004 ratings, expect an RMSE of about 0.87, in under a minute.
defaults:
  - override /data: table
  - override /model: tabular
  - override /optimizer: adam_sparse

data:
  task: regression
  val_split: 0.03

model:
  hidden: []
  embedding: 128
  penalty: 0.08
  interactions: true

optimizer:
  sparse:
    lr: 0.01
    weight_decay: 0

train:
  epochs: 20
  batch_size: 256
  # val_loss holds the penalty too.
  monitor: val_rmse
