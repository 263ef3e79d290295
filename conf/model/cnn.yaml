name: cnn
width: 32
convs: 1
hidden: 128
dropout: 0.25
