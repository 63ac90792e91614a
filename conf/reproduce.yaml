defaults:
  - parts/command
  - parts/training
  - llm: vllm
  - labeler: paper
  - topology@topologies.g_designer: g_designer
  - topology@topologies.agent_prune: agent_prune
  - topology@topologies.arg_designer: arg_designer
  - topology@topologies.ofa_mas: ofa_mas
  - topology@topologies.complete: complete
  - topology@topologies.random: random
  - topology@topologies.layered: layered
  - topology@topologies.chain: chain
  - topology@topologies.star: star
  - topology@topologies.even: even
  - topology@topologies.uneven: uneven
  - topology@topologies.readers: readers
  - pipeline@pipelines.metagpt: metagpt
  - pipeline@pipelines.self_collaboration: self_collaboration
  - pipeline@pipelines.compact: compact
  - _self_
  - table: null

datasets: [mmlu, gsm8k, multiarith, svamp, aqua, humaneval]
paths: # your own file for a data set, which is split into calibration and test tasks
  mmlu: null
  gsm8k: null
  multiarith: null
  svamp: null
  aqua: null
  humaneval: null
  mbpp: null
  codecontests: null
  codereval: null
  math: null
  mmlu_pro: null
  two_wiki: null
  hotpotqa: null
seed: 0
repeats: 3
training_seeds: 1
label_temperature: 0.7 # high enough for answers to vary
llm:
  sampling:
    temperature: 0.2 # when evaluating
trainer:
  accelerator: cpu # vLLM holds the GPU's memory meanwhile

hydra:
  help:
    header: |
      e2cam reproduce: make one of the paper's tables, running the stages that are missing.
      Example: e2cam reproduce table=e2_main llm=simulated limit=8
