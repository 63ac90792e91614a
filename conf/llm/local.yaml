defaults:
  - /parts/llm@_here_
  - _self_

name: local
model: HuggingFaceTB/SmolLM2-360M-Instruct
device: auto
batch_size: 32
