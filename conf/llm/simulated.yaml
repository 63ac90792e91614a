defaults:
  - /parts/llm@_here_
  - _self_

name: simulated
world: 0 # the seed of the planted world
