defaults:
  - /parts/benchmark
  - _self_

name: mmlu
