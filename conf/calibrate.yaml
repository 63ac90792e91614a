defaults:
  - parts/command
  - parts/calls
  - llm: vllm
  - topology: complete
  - dataset: gsm8k
  - _self_

explainer: ??? # the output folder of `e2cam train`; the result is saved there too
keep: [] # agents and edges that must stay, as in 'keep=[checker,solver->checker]'
trust_code: false # true lets an explainer load a model or encoder from outside e2cam
max_drop: 1 # the most accuracy to lose, in points; null: only set the thresholds of budgets such as A50
confidence: 0.95
budgets: null # the budgets to try; null: those that the explainer was trained on, or A20 to A80
thresholds: 7 # how many thresholds on the explainer's scores to try as well
repeats: 1 # runs of each task; more help where tasks are scarce and replies vary
fidelity: false # true: ignore the answers, and measure agreement with the whole team
seed: 0

hydra:
  help:
    header: |
      e2cam calibrate: pick the budget that saves most within a stated loss of accuracy.
      Example: e2cam calibrate explainer=runs/trained max_drop=5 llm=simulated dataset=synthetic dataset.size=1000
