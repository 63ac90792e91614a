# @package _global_
defaults:
  - /parts/cam_table
  - override /labeler: cam
  - _self_

table:
  name: cam_hybrid
  title: A back end for each stage
