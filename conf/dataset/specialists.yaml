# @package _global_
defaults:
  - override /topology: specialists
  - _self_

dataset:
  _target_: e2cam.tasks.datasets.sources.Specialists
