defaults: [random, _self_]

name: tpe
