# @package _global_
defaults:
  - /parts/table
  - _self_

table:
  name: e2_ablation
  title: Learning from both signals, the task signal alone, and the semantic signal alone
  explainers:
    explainer: {}
    task_only: {alpha: 1, beta: 0}
    semantic_only: {alpha: 0, beta: 1}
