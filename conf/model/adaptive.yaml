# @package _global_
# The default model, trained on partial runs too. They make an epoch ten times as long.
defaults:
  - gated@model
  - _self_

adaptive: true
data: {batch_size: 128}
optimizer: {lr: 0.004}
module: {query_noise: 6.0}
trainer: {max_epochs: 30}
callbacks: {early_stopping: {patience: 4}}
