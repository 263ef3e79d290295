name: sgd
lr: 1.0e-2
momentum: 0
dampening: 0
nesterov: false
weight_decay: 0
maximize: false
no_decay: [bias, gamma, beta, scale]
lr_multipliers: {}
