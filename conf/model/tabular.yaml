name: tabular
hidden: [128, 128]
dropout: 0.1
bins: 16
embedding: 8
penalty: 0
interactions: false
