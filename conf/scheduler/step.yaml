name: step
warmup: 0
every: 35%
factor: 0.1
