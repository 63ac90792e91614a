defaults:
  - parts/command
  - _self_

labels: ??? # two label folders with the same tasks and teams
budget: E25+N20 # at which the kept edges and agents are compared

hydra:
  help:
    header: |
      e2cam agreement: report how well two labellings of the same graphs agree.
      Example: e2cam agreement 'labels=[runs/seed0,runs/seed1]'
