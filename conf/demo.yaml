defaults:
  - parts/command
  - llm: local
  - _self_

llm:
  sampling:
    max_tokens: 32

hydra:
  help:
    header: |
      e2cam demo: label, train and evaluate with a small model on this machine.
      Example: e2cam demo out=runs/demo
