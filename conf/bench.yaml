defaults:
  - parts/command
  - _self_

name: recovery # or designers, cause_search
worlds: [1, 2]
training_seeds: 5
train_tasks: 500
test_tasks: 300
problems: 80 # cause_search: in each world and regime

hydra:
  help:
    header: |
      e2cam bench: measure e2cam itself. Every study runs on simulated worlds.
      Example: e2cam bench name=recovery worlds=[1]
