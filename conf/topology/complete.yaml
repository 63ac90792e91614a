defaults:
  - /parts/shape
  - _self_

name: complete
