name: plateau
warmup: 0
factor: 0.1
patience: 15
min_lr: 1.0e-6
cooldown: 0
min_delta: 0
