defaults:
  - parts/command
  - _self_

name: throughput
tasks: null # null: 40 in throughput, 5,000 in the others
slots: [64, 512] # throughput

hydra:
  help:
    header: |
      e2cam bench: measure the speed of e2cam itself, with no LLM.
      Choose name=throughput (labelling), explainer_speed (training) or serving.
      Example: e2cam bench name=throughput slots=64
