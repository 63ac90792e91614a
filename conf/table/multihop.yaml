# @package _global_
defaults:
  - override /labeler: fast
  - _self_

datasets: [two_wiki, hotpotqa]
repeats: 1
table:
  method: e2
  name: multihop
  title: Pruning readers who need each other
  train_on: readers
  train_datasets: [two_wiki]
  topologies: [readers]
  budgets: [E0+N40, E75+N20]
  explainers: {explainer: {}}
  controls: [best_k, marked]
  paper_labels: 100
  figure: panels
