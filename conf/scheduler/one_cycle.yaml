name: one_cycle
warmup: 0
rise: 30%
start: 0.04
final: 1.0e-5
