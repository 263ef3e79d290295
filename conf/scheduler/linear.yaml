name: linear
warmup: 0
hold: 0
final: 1.0e-5
