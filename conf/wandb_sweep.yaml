# A W&B Sweep over the explainer's training. It needs a login: Sweeps do not run offline.
#   wandb sweep conf/wandb_sweep.yaml
#   wandb agent --count 30 SWEEP_ID
program: train.py
method: bayes
metric:
  name: best/val/loss
  goal: minimize
command: ["${env}", "${interpreter}", "${program}", "${args_no_hyphens}"]
parameters:
  labels:
    value: runs/labels
  optimizer.lr:
    distribution: log_uniform_values
    min: 0.0001
    max: 0.01
  module.lambda_wd:
    values: [0, 0.00001, 0.0001, 0.001]
  model.width:
    values: [64, 128, 256]
  model.layers:
    values: [1, 2, 3]
  module.query_noise:
    values: [0.5, 1, 2, 4]
