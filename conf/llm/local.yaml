defaults:
  - /parts/llm@_here_
  - _self_

name: local
model: HuggingFaceTB/SmolLM2-360M-Instruct
device: auto
batch_size: 32
logprobs: false # true: keep each new reply's mean token log-probability
