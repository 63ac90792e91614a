# @package _global_
defaults:
  - /parts/cam_table
  - override /labeler: cam
  - _self_

table:
  name: cam_repair
  title: Repairing failed runs
