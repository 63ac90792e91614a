defaults:
  - parts/command
  - topology: null # null: the team of the labels, or else the example team
  - pipeline: null # give one to explain its features in place of a team
  - dataset: null # where task_id is, with its documents and marks
  - llm: null # runs the team on a question that has no label, for its messages
  - _self_

explainer: null # the output folder of `e2cam train`; null: runs/explainer
budget: E25+N20 # the percentages of edges and agents to remove; or T0.4, A50 or auto
keep: [] # agents and edges that must stay, as in 'keep=[checker,solver->checker]'
trust_code: false # true lets an explainer load a model or encoder from outside e2cam
cache_dir: runs/calls # the call store, for llm
question: null # null: that of the labelled task, or else an example
question_file: null # a text file that holds the question
domain: null # the role pool of a shape or a designer: maths, knowledge or code; null: maths
labels: null # the output folder of `e2cam label`, for messages and measured effects
task_id: null # which task of the labels or the dataset; null: the one with this question, or else the first
graph_id: null # which of the task's teams, if it was labelled with several

hydra:
  help:
    header: |
      e2cam explain: prune one team for one question, and write a page that shows why.
      Example: e2cam explain explainer=runs/trained topology=complete question="What is 17 x 23?"
