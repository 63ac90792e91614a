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

explainer: [] # the output folder of `e2cam train`, or a list with one for each training seed
budget: E25+N20 # the percentages of edges and agents to remove; or T0.4, A50 or auto
max_steps: null # under an adaptive budget: the most calls in sequence
keep: [] # agents and edges that must stay, as in 'keep=[checker,solver->checker]'
trust_code: false # true lets an explainer load a model or encoder from outside e2cam
labels: null # held-out labels: score the explainer against them, and call no LLM
against: null # marks: score the explainer, and any `labels`, against the tasks' marks, with no LLM
# Besides the usual ones, which docs/evaluating.md lists: self_consistency, two_agree, settled_vote,
# degree, no_edges, random_tokens, no_message_passing, causal, marked.
pruners: []
pruner: {} # your own, as in +pruner.mine._target_=my_package.MyPruner
repair: null # with a pipeline: repair this many features of each failed run, and prune none
repeats: 3
fidelity: false # true: ignore the answers, and measure agreement with the whole team
seed: 0

hydra:
  help:
    header: |
      e2cam evaluate: compare unpruned, explainer-pruned and randomly pruned teams.
      Example: e2cam evaluate explainer=runs/trained llm=simulated dataset=synthetic topology=random
