defaults:
  - parts/command
  - _self_

hydra:
  help:
    header: |
      e2cam pack: put a table's calls, networks and records in one file.
      Example: e2cam pack results=runs/e2_main
