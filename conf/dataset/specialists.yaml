# @package _global_
defaults:
  - /parts/benchmark@dataset
  - override /topology: specialists
  - _self_

dataset:
  name: specialists
  size: 120 # generated questions, 40 for each region
  roles: seen # or unseen: five other specialists, for testing an explainer on new roles
