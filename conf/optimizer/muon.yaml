name: muon
lr: 1.0e-3
momentum: 0.95
nesterov: true
newton_schulz_steps: 5
weight_decay: 0.01
no_decay: [bias, gamma, beta, scale]
lr_multipliers: {}
# For the weights that AdamW trains.
beta1: 0.9
beta2: 0.999
epsilon: 1.0e-8
