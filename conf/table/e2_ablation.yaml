# @package _global_
table:
  method: e2
  name: e2_ablation
  title: Learning from both signals, the task signal alone, and the semantic signal alone
  explainers:
    explainer: {}
    task_only: {alpha: 1, beta: 0}
    semantic_only: {alpha: 0, beta: 1}
