defaults:
  - /parts/llm@_here_
  - _self_

name: vllm
model: Qwen/Qwen3-8B
command: null # null: `vllm serve`; or a list of words, which may hold {model} and {port}
tensor_parallel: 1 # GPUs for each replica
data_parallel: 1 # replicas
max_model_len: null # tokens of context; null: as many as fit the GPU
extra_args: [] # more flags for vLLM
port: null # null: any free one
startup_timeout: 1800 # seconds, download included
concurrency: 64
timeout: 600 # seconds for one whole reply
omit: [] # parameters not to send, as in [seed,top_p]
extra_body: null # more to send, as in {reasoning_effort:none}
logprobs: false # true: keep each new reply's mean token log-probability
