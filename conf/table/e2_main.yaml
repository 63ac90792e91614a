# @package _global_
table:
  method: e2
  name: e2_main
  title: Pruning the teams of four designers
  topologies: [g_designer, agent_prune, arg_designer, ofa_mas]
  explainers: {explainer: {}}
  baselines: [direct, chain_of_thought, self_consistency]
