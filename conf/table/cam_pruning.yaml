# @package _global_
defaults:
  - /parts/cam_table
  - override /labeler: cam
  - _self_

table:
  name: cam_pruning
  title: Pruning the least responsible features
