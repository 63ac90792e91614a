defaults:
  - parts/command
  - topology: null # null: the team of the labels, or else the example team
  - pipeline: null # give one to explain its features in place of a team
  - dataset: null # where task_id is, with its documents and marks
  - llm: null # runs the team on a question that has no label, for its messages
  - _self_

hydra:
  help:
    header: |
      e2cam explain: prune one team for one question, and write a page that shows why.
      Example: e2cam explain explainer=runs/trained topology=complete question="What is 17 x 23?"
