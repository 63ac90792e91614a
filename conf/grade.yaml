defaults:
  - parts/command
  - dataset: file
  - _self_

hydra:
  help:
    header: |
      e2cam grade: grade the `reply` of each row of a task file.
      Example: e2cam grade dataset.path=replies.jsonl out=runs/grades
