#!/usr/bin/env bash
# Labels, trains and evaluates on the specialists.
# The labels here are model-labelled, by SmolLM2-360M-Instruct in float32.
#   make.sh URL MODEL    It writes into the current folder, and resumes when repeated.
set -euo pipefail
e2cam() { python -m e2cam "$@"; }
train() { e2cam train wandb.mode=disabled "$@"; }
evaluate() { e2cam evaluate repeats=1 wandb.mode=disabled "$@"; }
llm=(llm=server "llm.base_url=$1" "llm.model=$2" llm.concurrency=48 llm.timeout=3000
  llm.sampling.temperature=0)

# One sentence each. With "Answer" allowed, so small a model blurts out any number that it sees.
# This form of logit_bias is llama.cpp's; other servers want the token's id.
run=("${llm[@]}" dataset=specialists llm.sampling.max_tokens=32
  'llm.extra_body={stop:[".","\n"],logit_bias:[[Answer,false]]}')
label=(label "${run[@]}" labeler.repetitions=1 labeler.joint=false)
e2cam "${label[@]}" limit=100 out=labels
e2cam "${label[@]}" dataset.split=holdout limit=30 out=held_out
train labels=labels out=explainer
train labels=labels labeler.nodes=incident labeler.alpha=0.8 labeler.beta=0.2 \
  experiment=paper out=explainer_paper
train labels=labels model=adaptive out=explainer_adaptive
evaluate "${run[@]}" explainer=explainer budget=E0+N60 limit=100 out=default_labels
evaluate "${run[@]}" explainer=explainer_paper budget=E0+N60 limit=100 out=paper_labels
evaluate "${run[@]}" explainer=explainer_adaptive -m budget=A70,A80 limit=100 out=adaptive
evaluate "${run[@]}" explainer=explainer budget=E0+N60 dataset.roles=unseen limit=30 \
  out=unseen_roles
e2cam train -m model=gated,gatv2,gine,gps,mlp loss=bce,ranking seed=0,1,2 labels=labels \
  test_labels=held_out wandb.mode=disabled out=models
