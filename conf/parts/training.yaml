# @package _global_
# Where a value is null, the comment gives it for fast labels, and then for all others.
model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  width: 128
  layers: 2 # rounds of message passing
  query_noise: null # 4 or 2; added to question embeddings in training, against overfitting
  dropout: 0.3 # before the heads
trainer:
  epochs: 200
  patience: 30 # stop after this many epochs without a lower validation loss
  batch_size: null # 128 or 64 graphs, each with all its budgets
  learning_rate: null # 0.003 or 0.001
  lambda_node: 1.0
  lambda_wd: null # 0.0005 or 0.0001
  averaging: null # 0.97 or 0; the decay, at each step, of a running mean of the weights
  min_steps: null # 200 or 0; until then, each epoch counts as the best so far
  validation_share: null # 0.1 or 0.2 of the tasks
  edge_targets: top_k # or subgraph
  accelerator: auto # or cpu, cuda
