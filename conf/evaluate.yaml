defaults:
  - parts/command
  - parts/calls
  - parts/wandb
  - llm: vllm
  - topology: complete
  - dataset: gsm8k
  - _self_

explainer: ??? # the output folder of `e2cam train`
budget: E25+N20 # the percentages of edges and agents to remove
repeats: 3

hydra:
  help:
    header: |
      e2cam evaluate: compare unpruned, explainer-pruned and randomly pruned teams.
      Example: e2cam evaluate explainer=runs/explainer llm=simulated dataset=synthetic topology=random
