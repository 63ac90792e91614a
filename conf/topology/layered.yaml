defaults:
  - /parts/shape@_here_
  - _self_

name: layered
seed: 0
graphs: 1 # drawn for each task
