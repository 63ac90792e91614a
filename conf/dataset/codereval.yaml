defaults:
  - /parts/benchmark
  - _self_

name: codereval
version: raw # the projects' docstrings, or `human` for the authors' rewritten ones
path: null # CoderEval4Python.json, which adds reference solutions; null: the authors' prompts
command: null # tests {predictions} in the authors' Docker image: see docs/tasks.md
