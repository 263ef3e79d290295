name: constant
warmup: 0
