_target_: hydra_plugins.stepwell_sweeper.StepwellSweeper
# Swept keys that a file sets, such as `optimizer.lr: 0.01,0.001`.
params: null
