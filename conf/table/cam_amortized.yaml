# @package _global_
defaults:
  - /parts/cam_table
  - override /labeler: cam
  - _self_

labeler:
  omit_features: true
  hide_readings: true
table:
  name: cam_amortized
  title: Pruning features for each problem with the explainer
