defaults:
  - /parts/designer@_here_
  - _self_

name: g_designer
agents: 5
rounds: 1
decider: null # null: an LLM judge; `vote`; or the judge's prompt
seed: 0
encoder: sentence-transformers/all-MiniLM-L6-v2
query_axes: 16 # principal axes of the questions' embeddings that the designer reads
query_noise: 0.5 # added to them in training
variant: paper # or `released`, the simpler form in the authors' code
steps: 10
batch_size: 4 # tasks in a step
samples: null # teams run on each of them; null: 10, or 1 for `released`
learning_rate: null # null: 0.0003, or 0.1 for `released`
width: null # null: 64, or 16 for `released`
tau: 0.01 # the sketch's temperature
rank: null # singular vectors that refinement may use; null: all
lambda_anchor: 0.1 # the pull towards a chain, where the sketch's is 1
lambda_sparse: 0.1 # on the nuclear norm
lambda_kl: 0.001
lambda_logit: 0.003 # on the squared edge logits, so that it keeps exploring
