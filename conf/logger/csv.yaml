csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: null # null: the output folder
