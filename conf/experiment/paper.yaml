# @package _global_
# E2-Explainer's own training, with none of our additions.
optimizer: {lr: 0.001}
data: {batch_size: 64, edge_targets: subgraph}
module: {query_noise: 0, text_dropout: 0, fallback: false}
callbacks: {averaging: null, early_stopping: null}
