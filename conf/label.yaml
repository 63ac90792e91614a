defaults:
  - parts/command
  - llm: vllm
  - topology: complete
  - dataset: gsm8k
  - labeler: fast
  - pipeline: null # with labeler=cam, null means metagpt
  - _self_

hydra:
  help:
    header: |
      e2cam label: measure what each edge and agent of a team contributes.
      Example: e2cam label llm=simulated dataset=synthetic topology=random out=runs/labels
