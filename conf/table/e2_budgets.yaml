# @package _global_
table:
  method: e2
  name: e2_budgets
  title: Accuracy and tokens over a grid of budgets
  budgets: [
    E0+N20, E0+N40, E0+N60,
    E25+N0, E25+N20, E25+N40, E25+N60,
    E50+N0, E50+N20, E50+N40, E50+N60,
    E75+N0, E75+N20, E75+N40, E75+N60,
  ]
  explainers: {explainer: {}}
  figure: pareto
