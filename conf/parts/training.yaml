# @package _global_
defaults:
  - _self_
  - /model: gated
  - /loss: bce
  - /encoder: minilm
  - /optimizer: adam
  - /trainer: default
  - /callbacks: default
  - /data: default
  - /module: default
  - /logger: wandb

adaptive: null # model=adaptive sets it
