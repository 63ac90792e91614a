defaults:
  - /parts/designer@_here_
  - _self_

name: arg_designer
agents: 5 # at most
rounds: 1
decider: null # null: an LLM judge; `vote`; or the judge's prompt
seed: 0
encoder: sentence-transformers/all-MiniLM-L6-v2
query_axes: 16 # principal axes of the questions' embeddings that the designer reads
query_noise: 0.5 # added to them in training
min_agents: 3
width: 64
batch_size: 32 # graphs in a step
dense_share: 0.4 # of the tasks go to stage 1, and the rest to stage 2
dense_teams: 6 # complete and mesh teams run on each task of stage 1
dense_epochs: 100
dense_learning_rate: 0.001
simple_teams: 3 # chains, stars and layered teams run on each task of stage 2
pruned_teams: 6 # and teams of its own, less prune_share of their edges
prune_share: 0.25
replay_share: 0.3 # of stage 1's graphs, seen again in stage 2
lean_epochs: 100
lean_learning_rate: 0.0005
