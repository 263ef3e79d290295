name: mobilenet
width_multiplier: 0.5
dropout: 0.2
