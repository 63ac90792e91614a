defaults:
  - parts/command
  - _self_

hydra:
  help:
    header: |
      e2cam bench: measure the speed of e2cam itself, with no LLM.
      Choose name=throughput (labelling), forecast, explainer_speed (training), serving or proxy.
      Example: e2cam bench name=throughput slots=64
