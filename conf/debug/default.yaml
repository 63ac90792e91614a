# @package _global_
# One epoch that stops at the first NaN.
trainer: {max_epochs: 1, accelerator: cpu, detect_anomaly: true}
wandb: {mode: disabled}
