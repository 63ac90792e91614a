# @package _global_
datasets: [humaneval, mbpp, codecontests, codereval] # the last two only where they can run
llm:
  sampling:
    temperature: 0
    max_tokens: 4096
repeats: 1
labeler:
  search: paper
  omit_features: false
  hide_readings: false
table:
  method: cam
  pipelines: [metagpt]
  budgets: [E0+N17, E0+N33, E0+N67] # for pruning: 2, 4 and 8 of 12 features
  repaired: 3 # features
  pairs: 2 # checked for consistency
  stages: 2 # in which other back ends are tried
