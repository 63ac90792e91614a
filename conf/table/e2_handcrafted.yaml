# @package _global_
table:
  method: e2
  name: e2_handcrafted
  title: Pruning hand-made shapes
  topologies: [complete, random, layered, chain, star]
  explainers: {explainer: {}}
