defaults:
  - parts/command
  - dataset: file
  - _self_

replies: null # with dataset=mbpp, codecontests or codereval: a file of `id` and `reply`
sandbox: bubblewrap # or `process`, which does not isolate model-written code

hydra:
  help:
    header: |
      e2cam grade: grade the `reply` of each row of a task file, or replies to a code benchmark.
      Example: e2cam grade dataset.path=replies.jsonl out=runs/grades
      Example: e2cam grade dataset=mbpp replies=replies.jsonl
