name: custom
path: ???
args: {}
