# @package _global_
defaults:
  - /parts/table
  - _self_

table:
  name: e2_handcrafted
  title: Pruning hand-made shapes
  topologies: [complete, random, layered, chain, star]
  explainers: {explainer: {}}
