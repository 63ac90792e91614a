#!/usr/bin/env bash
# Labels, ranks, trains and prunes on easy MBPP problems (Austin et al., 2021; CC BY 4.0).
# The labels here are model-labelled, by Granite 4.0 350M in 8 bits (Q8_0) on llama.cpp.
#   make.sh URL MODEL    It writes into the current folder, and resumes when repeated.
set -euo pipefail
e2cam() { python -m e2cam "$@" || [[ $? == 3 ]]; }  # 3: some problems gave no usable reply

# Easy means a short reference solution. The publisher's split keeps training and test apart.
python - <<'PY'
import json
from pathlib import Path

from e2cam.tasks.datasets.mbpp import mbpp_problems

sanitized, full = (mbpp_problems(version) for version in ("sanitized", "full"))
others = [task for task in full if task.id not in {task.id for task in sanitized}]


def easiest(problems, ids, count):
    own = [task for task in problems if int(task.id.split("/")[1]) in ids]
    return sorted(own, key=lambda task: len(task.answer))[:count]


first = easiest(sanitized, range(511, 975), 60)
for file, tasks in {
    "first/easy": first,
    "easy": first + easiest(others, range(511, 975), 30),
    "easy_test": easiest(sanitized, range(11, 511), 60),
}.items():
    Path(file).parent.mkdir(exist_ok=True)
    with open(f"{file}.jsonl", "w") as out:
        for task in tasks:
            row = {"id": task.id, "prompt": task.question, "test": task.test}
            print(json.dumps(row | {"entry_point": task.entry_point}), file=out)
PY

llm=(llm=server "llm.base_url=$1" "llm.model=$2" llm.concurrency=8 llm.timeout=3600
  llm.sampling.temperature=0 llm.sampling.max_tokens=200 pipeline=compact dataset=file)
for problems in first/easy.jsonl easy.jsonl; do # of the first 60, fewer than 30 are solved
  e2cam label "${llm[@]}" dataset.path=$problems labeler=cam labeler.confirm=2 labeler.audits=1 \
    'labeler.operators=[llm,comparison,number,signature,name,drop,borrow,borrow]' \
    labeler.retest=true labeler.paraphrases=0 labeler.hide_readings=false labeler.baselines=false \
    out=labels
done
python "$(dirname "$0")/quotations.py" remove labels/labels.jsonl labels/without_text.jsonl
e2cam train labels=labels wandb.mode=disabled out=explainer
e2cam evaluate "${llm[@]}" dataset.path=easy_test.jsonl explainer=explainer budget=E0+N50 \
  repeats=1 wandb.mode=disabled out=pruning
