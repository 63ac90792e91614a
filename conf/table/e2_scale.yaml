# @package _global_
defaults:
  - /parts/table
  - _self_

table:
  name: e2_scale
  title: Pruning teams of other sizes than the explainer was trained on
  agents: [4, 5, 6, 8, 10]
  explainers: {explainer: {}}
