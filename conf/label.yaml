defaults:
  - parts/command
  - parts/calls
  - parts/shards
  - parts/budgets
  - llm: vllm
  - topology: complete
  - dataset: gsm8k
  - labeler: fast
  - pipeline: null # with labeler=cam, null means metagpt
  - _self_

fidelity: false # true: ignore the answers, and measure agreement with the whole team
seed: 0
max_calls: null # a hard limit; it labels as many graphs as this many calls pay for

hydra:
  help:
    header: |
      e2cam label: measure what each edge and agent of a team contributes.
      Example: e2cam label llm=simulated dataset=synthetic topology=random out=runs/labels
