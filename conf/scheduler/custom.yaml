name: custom
warmup: 0
path: ???
args: {}
