batch_size: 32 # graphs, each with all its budgets; fewer where they would have over 16,000 edges
validation_share: 0.2 # of the tasks
edge_targets: top_k # or subgraph, which leaves out the edges of removed agents
cache_dir: runs/tensors # for embeddings and targets; null: no cache
partial_runs: 12 # drawn from each label, with model=adaptive or adaptive=true
