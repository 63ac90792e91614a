# @package _global_
defaults:
  - override /llm: recorded
  - override /labeler: fast
  - _self_

datasets: [gsm8k, math, mmlu_pro]
repeats: 1 # a recorded reply is the same each time
training_seeds: 5
table:
  method: e2
  name: real_teams
  title: Pruning six voting teams of real models
  train_on: null
  topologies: [even, uneven]
  splits: [train, rest]
  budgets: [E0+N40]
  test_limit: 2000
  explainers: {explainer: {}}
  figure: panels
