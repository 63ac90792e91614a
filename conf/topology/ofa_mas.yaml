defaults:
  - /parts/designer@_here_
  - _self_

name: ofa_mas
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
layers: 4
experts: 8
lambda_balance: 0.2 # against uneven use of the experts
lambda_gate: 0.1 # on the mean message gate
synthetic_graphs: 800 # stage 1
written_pairs: 1000 # stage 2: one LLM call each
pretrain_epochs: 20 # in each of those stages
pretrain_learning_rate: 0.002
verified_teams: 4 # stage 3: teams run on each task
tune_epochs: 20
tune_learning_rate: 0.002
