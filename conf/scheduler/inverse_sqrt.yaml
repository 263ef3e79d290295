name: inverse_sqrt
warmup: 0
hold: 0
timescale: null
