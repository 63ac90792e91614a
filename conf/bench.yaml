defaults:
  - parts/command
  - _self_

name: recovery
worlds: [1, 2, 3]
training_seeds: 5
train_tasks: 500
test_tasks: 300

hydra:
  help:
    header: |
      e2cam bench: measure e2cam itself. `recovery` tests it on simulated worlds.
      Example: e2cam bench name=recovery worlds=[1]
