# @package _global_
defaults:
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

# Commands save their own config in `out`, so Hydra keeps no folders of its own.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    # Absolute, for workers that start elsewhere. Its name groups the sweep's runs in W&B.
    dir: ${hydra.runtime.cwd}/runs/sweeps/${now:%Y-%m-%d_%H-%M-%S}
    subdir: .
