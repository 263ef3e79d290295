name: polynomial
warmup: 0
hold: 0
final: 1.0e-5
power: 2
restarts: 0
restart_growth: 1
restart_peak: 1
