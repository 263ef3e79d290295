# @package _global_
# A CSV, TSV, Parquet or xlsx file.
defaults:
  - override /model: tabular

data:
  name: table
  path: ???
  target: ???
  task: auto
  features: null
  ignore: []
  numbers: []
  categories: []
  dates: []
  decimal: auto
  date_order: auto
  group: null
  val_split: 0.1
  test_split: 0
  split_seed: 0
  folds: null
  fold: 0
  normalize: standard

train:
  epochs: auto
  batch_size: 64
