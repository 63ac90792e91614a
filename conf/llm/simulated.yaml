defaults:
  - /parts/llm
  - _self_

name: simulated
world: 0 # the seed of the planted world
