# @package _global_
defaults:
  - override /llm: recorded
  - override /labeler: fast
  - override /model: adaptive
  - _self_

datasets: [gsm8k, math, mmlu_pro]
repeats: 1 # a recorded reply is the same each time
training_seeds: 5
table:
  method: e2
  name: adaptive
  title: Deciding as the run unfolds
  train_on: null
  topologies: [even, uneven]
  splits: [train, rest]
  budgets: [A30, A52, A75]
  test_limit: 2000
  explainers: {explainer: {}}
  figure: panels
