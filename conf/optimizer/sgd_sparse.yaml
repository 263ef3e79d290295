defaults: [sgd, _self_]

name: sgd_sparse
sparse:
  lr: 1.0e-3
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-6
  weight_decay: 0.01
