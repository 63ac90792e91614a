defaults:
  - /parts/llm@_here_
  - _self_

name: recorded
model: null # for agents that name none
