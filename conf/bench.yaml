defaults:
  - parts/command
  - _self_

hydra:
  help:
    header: |
      e2cam bench: measure the speed of e2cam itself, with no LLM.
      Choose name=throughput (labelling) or explainer_speed (training).
      Example: e2cam bench name=throughput slots=64
