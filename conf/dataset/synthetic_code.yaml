defaults:
  - /parts/benchmark
  - _self_

name: synthetic_code
size: 200 # generated functions to write, for llm=simulated
