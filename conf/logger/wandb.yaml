wandb:
  _target_: lightning.pytorch.loggers.WandbLogger
  experiment: null # null: the run that wandb.* describes
