name: keras
class_name: RMSprop
args: {}
lr: 1.0e-3
weight_decay: 0
no_decay: [bias, gamma, beta, scale]
lr_multipliers: {}
