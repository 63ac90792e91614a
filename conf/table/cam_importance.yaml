# @package _global_
defaults:
  - /parts/cam_table
  - override /labeler: cam
  - _self_

table:
  name: cam_importance
  title: Feature Responsibility
  pipelines: [metagpt, self_collaboration]
