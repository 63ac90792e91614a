defaults:
  - /parts/llm@_here_
  - _self_

name: server
base_url: ??? # or several, as in [URL,URL]
model: ???
api_key_env: OPENAI_API_KEY # the variable that holds the key
extensions: true # false: send no top_k, min_p or thinking switch
concurrency: 64 # for each server
timeout: 600 # seconds for one whole reply
omit: [] # parameters not to send, as in [seed,top_p]
extra_body: null # more to send, as in {reasoning_effort:none}
logprobs: false # true: keep each new reply's mean token log-probability
