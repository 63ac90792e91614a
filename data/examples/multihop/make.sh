#!/usr/bin/env bash
# Labels, trains and evaluates five readers with a small live model, on 2WikiMultihopQA (Ho et al.,
# 2020; Apache-2.0). Our run used Granite 4.0 350M in 8 bits (Q8_0) on llama.cpp.
#   make.sh URL MODEL [ROUNDS]    It writes into the current folder, and resumes when repeated.
set -euo pipefail

# Of the questions whose answer cannot be guessed, those with the shortest documents.
python - <<'PY'
import json

from e2cam.tasks.datasets.benchmarks import is_guessable, load_benchmark

for split, count in {"train": 40, "test": 80}.items():
    tasks = [task for task in load_benchmark("two_wiki", split) if not is_guessable(task)]
    tasks.sort(key=lambda task: sum(len(document.shown.split()) for document in task.documents))
    with open(f"two_wiki_{split}.jsonl", "w") as out:
        for task in tasks[:count]:
            print(json.dumps({k: task.plain[k] for k in ("id", "question", "answer", "documents")}), file=out)
PY

# Left to itself, a small model discusses its documents until it is cut off. llama.cpp's grammar
# allows only a quotation or an answer.
grammar='root ::= [\x22] [^\x22\n]+ [\x22] | "Answer: " [^\n]+'
run=(llm=server "llm.base_url=$1" "llm.model=$2" llm.concurrency=8 llm.timeout=9000
  llm.sampling.temperature=0 llm.sampling.max_tokens=48 "llm.extra_body={grammar:'$grammar'}"
  topology=readers "topology.rounds=${3:-1}" dataset=file)
python -m e2cam label "${run[@]}" dataset.path=two_wiki_train.jsonl labeler.repetitions=1 \
  labeler.joint=false out=labels
python -m e2cam train labels=labels wandb.mode=disabled out=explainer
python -m e2cam evaluate "${run[@]}" dataset.path=two_wiki_test.jsonl explainer=explainer \
  budget=E0+N40 'pruners=[marked]' repeats=1 wandb.mode=disabled out=pruning
