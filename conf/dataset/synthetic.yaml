defaults:
  - /parts/benchmark
  - _self_

name: synthetic
size: 200 # generated tasks, for llm=simulated
