name: resnet
depth: 20
width: 16
