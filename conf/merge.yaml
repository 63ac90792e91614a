defaults:
  - parts/command
  - parts/wandb # for an evaluation
  - _self_

shards: ??? # the `out` of a sharded job, or a list of folders. With no `out`, they join there.
cache_dir: runs/calls # the call store that gets the shards' calls
calls_only: false # join only the call stores, of any shards, finished or not
same_model: false # true: the shards' servers differ, but held the same model

hydra:
  help:
    header: |
      e2cam merge: join the shards of a labelling or an evaluation.
      Example: e2cam merge shards=runs/labels
