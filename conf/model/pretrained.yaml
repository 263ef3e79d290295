name: pretrained
path: timm/resnet18.a1_in1k
head_only: 10%
backbone_rate: 0.7
frozen: [stem*, stage1*, stage2*]
dropout: 0.1
