defaults:
  - /parts/designer@_here_
  - _self_

name: agent_prune
agents: 5
rounds: 1 # with more, it learns the temporal mask too
decider: null # null: an LLM judge; `vote`; or the judge's prompt
seed: 0
steps: 10
batch_size: 4 # tasks in a step
samples: 10 # teams run on each of them
learning_rate: 0.1
lambda_rank: 0.01 # on the nuclear norm, and on the distance from the full graph beyond delta
delta: 0.1
prune_share: 0.5 # of each mask's edges, removed after training
