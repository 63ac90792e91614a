defaults:
  - /parts/benchmark
  - _self_

name: codecontests
path: null # JSON or JSONL in the publisher's format; null: the sample in E2CAM_DATA_DIR
several_outputs: false # keep problems with several right outputs, though only one passes
