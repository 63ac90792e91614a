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
  - experiment: null

datasets: [mmlu, gsm8k, multiarith, svamp, aqua, humaneval]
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
