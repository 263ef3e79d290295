defaults:
  - _self_
  # These two stand before `data`, so that a data option can pick its own defaults for them.
  - model: cnn
  - augment: none
  - data: digits
  - optimizer: adamw
  - scheduler: cosine
  - callbacks: default
  - search: grid
  - experiment: null
  - override hydra/sweeper: stepwell
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0

train:
  epochs: 30
  batch_size: 128
  monitor: auto
  loss: auto
  metrics: []
  class_weights: none
  precision: auto
  threads: auto
  kernels: auto
  loss_scale: null
  clip_norm: null
  accumulate: 1
  ema: null
  label_smoothing: 0
  deterministic: false
  strategy: none
  time_limit: null
  checkpoint_every: 3m

paths:
  saved_models_dir: saved_models
  logs_dir: logs

hydra:
  job:
    name: train
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}-${unique_id:}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}-${unique_id:}
    subdir: ${hydra.job.num}
  help:
    template: |-
      Train a Keras model.

        python train.py [OVERRIDE...]        one run:  optimizer=sgd train.epochs=10
        python train.py -m KEY=A,B ...       a sweep:  -m scheduler=cosine,plateau

      `stepwell --help` lists the other commands, and `--hydra-help` Hydra's flags.

      == Groups (GROUP=OPTION) ==

      $APP_CONFIG_GROUPS
      == Settings (KEY=VALUE) ==

      $CONFIG
