defaults:
  - parts/command
  - _self_

hydra:
  help:
    header: |
      e2cam merge: join the shards of a labelling or an evaluation.
      Example: e2cam merge shards=runs/labels
