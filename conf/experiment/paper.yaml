# @package _global_
# E2-Explainer's own training, with none of our additions.
features: null # only the embeddings and each call's place in the graph
target: {_target_: e2cam.explainer.targets.Utility}
optimizer: {lr: 0.001}
data: {batch_size: 64, edge_targets: subgraph}
module: {query_noise: 0, text_dropout: 0, prior: false}
callbacks: {early_stopping: null}
