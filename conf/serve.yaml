defaults:
  - parts/command
  - llm: vllm
  - _self_

hydra:
  help:
    header: |
      e2cam serve: be a program's OpenAI-style endpoint, and prune its calls as they come.
      Example: e2cam serve explainer=runs/trained budget=E25+N20 llm=server llm.base_url=URL llm.model=NAME
