"""Stands in for CoderEval's runner: `fake_codereval.py MODE PREDICTIONS`. It runs no program.

In the mode `fair`, a program passes if it returns something. Every other mode is a fault.
"""

import json
import sys
import time
from pathlib import Path

mode, predictions = sys.argv[1:]
(row,) = map(json.loads, Path(predictions).read_text().splitlines())
verdicts = [
    {"generate_code": code, "is_pass": "return" in code, "return_code": int("return" not in code)}
    for code in row["generate_results"]
]
result = {"_id": row["_id"], "code": row["generate_results"], "generate_results": verdicts}
written = {
    "slow_test": json.dumps(result | {"generate_results": []}),
    "other_task": json.dumps(result | {"_id": "another"}),
    "no_verdict": json.dumps(result | {"generate_results": [{"return_code": 0}]}),
    "empty": "",
}.get(mode, json.dumps(result))
if mode != "silent":
    Path(f"{predictions}_out.jsonl").write_text(written + "\n")
if mode == "crash":
    sys.exit("Cannot find the image")
if mode == "hang":
    time.sleep(60)
