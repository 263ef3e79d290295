defaults: [none, _self_]

name: strong
flip: true
crop: 0.5
shift: 0.05
zoom: 0.1
rotate: 15
shear: 8
brightness: 0.3
contrast: 0.3
color: 0.3
erase: 0.25
mixup: 0.2
cutmix: 1
