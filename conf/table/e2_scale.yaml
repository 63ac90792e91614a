# @package _global_
table:
  method: e2
  name: e2_scale
  title: Pruning teams of other sizes than the explainer was trained on
  agents: [4, 5, 6, 8, 10]
  explainers: {explainer: {}}
