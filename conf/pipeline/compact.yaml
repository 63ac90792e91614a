defaults:
  - /parts/pipeline@_here_
  - _self_

name: compact
