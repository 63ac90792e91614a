defaults:
  - parts/command
  - _self_

hydra:
  help:
    header: |
      e2cam agreement: report how well two labellings of the same graphs agree.
      Example: e2cam agreement 'labels=[runs/seed0,runs/seed1]'
