# @package _global_
repeats: 10 # each with masks of its own
table:
  method: e2
  name: e2_redundancy
  title: Accuracy as a growing random share of edges is masked
  budgets: [
    E5+N0, E10+N0, E15+N0, E20+N0, E25+N0, E30+N0, E35+N0, E40+N0,
    E45+N0, E50+N0, E55+N0, E60+N0, E65+N0, E70+N0, E75+N0, E80+N0,
  ]
  figure: curve
