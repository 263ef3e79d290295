name: exponential
warmup: 0
hold: 10%
final: 0.01
