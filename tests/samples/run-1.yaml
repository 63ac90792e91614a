format: e2cam-run/1
config:
  out: label
  llm:
    sampling:
      thinking: false
      temperature: null
      top_p: null
      top_k: 20
      min_p: 0.0
      max_tokens: null
    attempts: 8
    tag: null
    name: simulated
    world: 0
  backends: {}
  cache_dir: runs/calls
  limit: 2
  dry_run: false
  sandbox: bubblewrap
  codereval_command: null
  dataset:
    name: synthetic
    split: null
    size: 200
  topology:
    name: chain
    agents: 3
    rounds: 1
    decider: null
    roles: []
    density: 0.5
    seed: 0
    graphs: 1
  seed: 0
  labeler:
    name: paper
    repetitions: 2
    paired: false
    nodes: removal
    alpha: 0.8
    beta: 0.2
    normalise: graph_max
    scale_entropy: true
    equivalence: answer
  pipeline: null
  budgets:
  - E50+N20
  pruning:
    rounding: half_up
    min_agents: 2
    order: edges_first
    tie_seed: 0
  max_calls: null
versions:
  python: 3.11.7
  e2cam: 0.1.0
  torch: 2.13.0+cpu
  torch-geometric: 2.8.1
  lightning: 2.6.6
  transformers: 5.27.1
  sentence-transformers: 6.3.0
  math-verify: 0.9.0
  openai: 3.76.1
  numpy: 2.4.6
