defaults:
  - parts/command
  - parts/training
  - _self_
  - experiment: null
  - debug: null

labels: null # a label folder, or a list of them; null: the example labels, into runs/explainer
test_labels: null # held-out labels, to score the explainer against at the end
seed: 0
labeler: # null: as labelled. Any other value is derived from the stored outcomes.
  alpha: null
  beta: null
  nodes: null
  normalise: null
  scale_entropy: null
  equivalence: null
  agent_weight: null # for fast labels; a key above derives the paper's utilities from them

hydra:
  help:
    header: |
      e2cam train: distil labels into an explainer.
      Example: e2cam train labels=runs/labels out=runs/trained
