defaults:
  - parts/command
  - parts/calls
  - parts/shards
  - parts/wandb
  - llm: vllm
  - topology: complete
  - dataset: gsm8k
  - labeler: paper # for the causal pruner
  - pipeline: null # give one to prune its features in place of a team
  - _self_

explainer: ??? # the output folder of `e2cam train`, or a list with one for each training seed
budget: E25+N20 # the percentages of edges and agents to remove; or a threshold, T0.4; or auto
# Besides explainer and random: degree, no_edges, random_tokens, no_message_passing, causal.
pruners: []
repair: null # with a pipeline: repair this many features of each failed run, and prune none
repeats: 3
seed: 0

hydra:
  help:
    header: |
      e2cam evaluate: compare unpruned, explainer-pruned and randomly pruned teams.
      Example: e2cam evaluate explainer=runs/trained llm=simulated dataset=synthetic topology=random
