early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: null # null: module.monitor
  patience: 30 # epochs
