defaults:
  - /parts/llm@_here_
  - _self_

name: vllm
model: Qwen/Qwen3-8B
command: null # null: `vllm serve`; or a list of words, which may hold {model} and {port}
tensor_parallel: 1
data_parallel: 1
extra_args: []
port: null # null: any free one
startup_timeout: 1800
concurrency: 64
timeout: 600
