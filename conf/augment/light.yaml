defaults: [none, _self_]

name: light
flip: true
crop: 0.25
brightness: 0.1
contrast: 0.1
