early_stopping:
  patience: 20
  min_delta: 0
  restore_best_weights: true
checkpoint: {}
tensorboard:
  per_step: true
