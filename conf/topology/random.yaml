defaults:
  - /parts/shape@_here_
  - _self_

name: random
seed: 0
graphs: 1 # drawn for each task
density: 0.5 # the chance of each edge
