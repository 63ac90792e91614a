defaults:
  - parts/command
  - parts/training
  - _self_
  - experiment: null
  - debug: null

hydra:
  help:
    header: |
      e2cam train: distil labels into an explainer.
      Example: e2cam train labels=runs/labels out=runs/trained
