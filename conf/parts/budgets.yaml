# @package _global_
budgets: [
  E0+N0, E0+N20, E0+N40, E0+N60,
  E25+N0, E25+N20, E25+N40, E25+N60,
  E50+N0, E50+N20, E50+N40, E50+N60,
  E75+N0, E75+N20, E75+N40, E75+N60,
]
pruning:
  rounding: half_up # or floor, ceil
  min_agents: 2
  order: edges_first # or agents_first
  tie_seed: 0
  cost_weight: 0.05 # where agents have prices: what the dearest loses of its score
