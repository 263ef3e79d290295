name: piecewise
warmup: 0
milestones: [50%, 75%]
factors: [0.1, 0.01]
