defaults:
  - parts/command
  - llm: vllm
  - topology: complete
  - dataset: gsm8k
  - _self_

hydra:
  help:
    header: |
      e2cam calibrate: pick the budget that saves most within a stated loss of accuracy.
      Example: e2cam calibrate explainer=runs/trained max_drop=5 llm=simulated dataset=synthetic dataset.size=1000
