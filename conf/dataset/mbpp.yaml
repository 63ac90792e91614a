defaults:
  - /parts/benchmark
  - _self_

name: mbpp
version: sanitized # or `full`
