# @package _global_
defaults:
  - gated@model
  - _self_

adaptive: # what differs in training the network that reads the run so far
  model: {width: 32, layers: 1, dropout: 0.1}
  data: {batch_size: 128}
  optimizer: {lr: 0.003}
  module: {query_noise: 4.0, text_dropout: 0.0, monitor: val/loss}
  trainer: {max_epochs: 30}
  callbacks: {early_stopping: {patience: 4}, averaging: {decay: 0.98}}
