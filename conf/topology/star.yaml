defaults:
  - /parts/shape@_here_
  - _self_

name: star
