name: cnn
width: 32
stages: null
convs: 1
hidden: 128
dropout: 0.25
