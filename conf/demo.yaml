defaults:
  - parts/command
  - llm: local
  - _self_

out: runs/demo
cache_dir: runs/calls
seed: 0
limit: null # use only the first N tasks in each stage
llm:
  sampling:
    max_tokens: 32

hydra:
  help:
    header: |
      e2cam demo: label, train and evaluate with a small model on this machine.
      Example: e2cam demo out=runs/demo
