early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: null # null: module.monitor
  patience: 30 # epochs
averaging: # a running mean of the weights is what is validated and kept
  _target_: lightning.pytorch.callbacks.EMAWeightAveraging
  decay: 0.9 # at each step
