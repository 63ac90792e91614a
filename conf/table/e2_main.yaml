# @package _global_
defaults:
  - /parts/table
  - _self_

table:
  name: e2_main
  title: Pruning the teams of four designers
  topologies: [g_designer, agent_prune, arg_designer, ofa_mas]
  explainers: {explainer: {}}
  baselines: [direct, chain_of_thought, self_consistency]
