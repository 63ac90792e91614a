defaults:
  - /parts/benchmark
  - _self_

name: math
