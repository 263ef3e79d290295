defaults: [grid, _self_]

name: random
trials: 20
timeout: null
prune: true
seed: 0
