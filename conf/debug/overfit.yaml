# @package _global_
# One batch with no restraint: train/loss should fall to about 0.
trainer: {overfit_batches: 1}
model: {dropout: 0}
module: {lambda_wd: 0, query_noise: 0, text_dropout: 0, monitor: train/loss}
wandb: {mode: disabled}
