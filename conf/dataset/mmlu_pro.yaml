defaults:
  - /parts/benchmark
  - _self_

name: mmlu_pro
