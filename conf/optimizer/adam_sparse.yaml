defaults: [adam, _self_]

name: adam_sparse
sparse:
  lr: 1.0e-3
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-8
  weight_decay: 0.01
