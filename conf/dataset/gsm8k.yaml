defaults:
  - /parts/benchmark
  - _self_

name: gsm8k
