defaults:
  - parts/command
  - llm: vllm
  - topology: g_designer
  - dataset: gsm8k
  - _self_

hydra:
  help:
    header: |
      e2cam design: fit a topology designer. With no `out`, it stays under cache_dir.
      Example: e2cam design llm=simulated dataset=synthetic topology=agent_prune out=runs/designer
