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
