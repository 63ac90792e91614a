defaults:
  - parts/command
  - llm: vllm
  - topology: complete
  - dataset: gsm8k
  - labeler: paper # for the causal pruner
  - pipeline: null # give one to prune its features in place of a team
  - _self_

hydra:
  help:
    header: |
      e2cam evaluate: compare unpruned, explainer-pruned and randomly pruned teams.
      Example: e2cam evaluate explainer=runs/trained llm=simulated dataset=synthetic topology=random
