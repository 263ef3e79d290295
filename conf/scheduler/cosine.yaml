name: cosine
warmup: 0
hold: 10%
final: 1.0e-5
restarts: 0
restart_growth: 1
restart_peak: 1
