#!/usr/bin/env bash
# The paper's setting in miniature. Our figures are from Granite 4.0 350M in 8 bits on llama.cpp.
#   make.sh URL MODEL    It writes into the current folder, and resumes when repeated.
set -euo pipefail
e2cam() { python -m e2cam "$@"; }
run=(llm=server "llm.base_url=$1" "llm.model=$2" llm.concurrency=8 llm.timeout=3000
  llm.sampling.temperature=0 llm.sampling.max_tokens=180
  dataset=multiarith topology=complete topology.agents=3)

e2cam label "${run[@]}" labeler.repetitions=1 labeler.joint=false limit=14 out=labels
e2cam train labels=labels model=adaptive wandb.mode=disabled out=explainer
e2cam evaluate "${run[@]}" explainer=explainer budget=A70 repeats=1 limit=72 wandb.mode=disabled out=results
