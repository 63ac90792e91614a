# @package _global_
defaults:
  - /features: relations
  - /target: worth
  - /loss: bce
  - /encoder: minilm
  - /optimizer: adam
  - /trainer: default
  - /callbacks: default
  - /data: default
  - /module: default
  - /model: gated # after the others, since model=adaptive changes them
  - /logger: wandb
