defaults:
  - parts/command
  - _self_

name: recovery
worlds: null # the seeds of simulated worlds; null: from 1 up, as many as the docs report
training_seeds: 5 # recovery, designers
train_tasks: 500 # recovery, designers
test_tasks: 300
problems: 80 # cause_search: in each world and regime
calls: null # the most for one labelling; null: 30,000 in label_efficiency, 3,000 in redundancy
tasks: null # null: 5,000 in calibration, explainer_speed and serving, 40 in throughput, 1,000 in scaling and prune
slots: [64, 512] # throughput

hydra:
  help:
    header: |
      e2cam bench: measure e2cam itself. No study needs an LLM.
      Accuracy: name=label_efficiency, redundancy, recovery, designers, cause_search or calibration
      Speed: name=throughput, scaling, prune, explainer_speed or serving
      Example: e2cam bench name=throughput slots=64
