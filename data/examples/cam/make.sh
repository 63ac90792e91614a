#!/usr/bin/env bash
# Labels, ranks, trains and prunes on easy MBPP problems (Austin et al., 2021; CC BY 4.0).
# The labels here are model-labelled, by Granite 4.0 350M in 8 bits (Q8_0) on llama.cpp.
#   make.sh URL MODEL    It writes into the current folder, and resumes when repeated.
set -euo pipefail
e2cam() { python -m e2cam "$@" || [[ $? == 3 ]]; }  # 3: some problems gave no usable reply

# Easy means a short reference solution. The publisher's split keeps the two files apart.
python - <<'PY'
import json
import os
from pathlib import Path

from e2cam.tasks.datasets.mbpp import mbpp_problems

folder = os.environ.get("E2CAM_DATA_DIR")
problems = mbpp_problems("sanitized", Path(folder) if folder else None)
for file, ids, count in (("easy", range(511, 975), 60), ("easy_test", range(11, 511), 60)):
    tasks = [task for task in problems if int(task.id.split("/")[1]) in ids]
    with open(f"{file}.jsonl", "w") as out:
        for task in sorted(tasks, key=lambda task: len(task.answer))[:count]:
            row = {"id": task.id, "prompt": task.question, "test": task.test}
            print(json.dumps(row | {"entry_point": task.entry_point}), file=out)
PY

llm=(llm=server "llm.base_url=$1" "llm.model=$2" llm.concurrency=8 llm.timeout=3600
  llm.sampling.temperature=0 llm.sampling.max_tokens=200 pipeline=compact dataset=file)
e2cam label "${llm[@]}" dataset.path=easy.jsonl labeler=cam \
  'labeler.operators=[llm,comparison,number,signature,name,drop,borrow,borrow]' labeler.confirm=2 \
  labeler.audits=1 labeler.retest=true labeler.paraphrases=0 labeler.hide_readings=false \
  labeler.baselines=false out=labels
e2cam train labels=labels wandb.mode=disabled out=explainer
e2cam evaluate "${llm[@]}" dataset.path=easy_test.jsonl explainer=explainer budget=E0+N50 \
  repeats=1 wandb.mode=disabled out=pruning
