defaults:
  - /parts/llm@_here_
  - _self_

name: local
model: HuggingFaceTB/SmolLM2-360M-Instruct # a chat model on Hugging Face, or a folder
device: auto # CUDA if there is one, or else the CPU in float32
batch_size: 32 # replies generated at once
logprobs: false # true: keep each new reply's mean token log-probability
