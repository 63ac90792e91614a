"""A model whose replies depend only on the request, and the faults that a server can add."""

import json
from string import ascii_uppercase

from loopback import RESET, Response, completion, error

from e2cam.hashing import derive_seed
from e2cam.simulation.synthetic import synthetic_tasks

_TASKS = [
    (index, task)
    for split in ("calibration", "test", "holdout")
    for index, task in enumerate(synthetic_tasks(split, 24))
]
# Those that carry a text carry a wrong answer, which would show if it were ever used.
PASSING_FAULTS = (
    error(429, "Slow down.", retry_after=0),
    error(500),
    error(503),
    RESET,
    Response(b'{"choices": [{"mess'),
    Response(b"<html>Gateway</html>"),
    completion(None),
    completion("Answer: Z", "abort"),
)
TASK_FAULTS = {
    "overflow": error(400, "This model's maximum context length is 10 tokens"),
    "cut_off": completion("<think>Perhaps Answer: A", "length"),
    "empty": completion(""),
    "rejected": error(400, "Not this one."),
    "unavailable": error(500),
}


def key_of(body):
    return json.dumps(body, sort_keys=True)


def task_of(body):
    """Its place in its split and the task, or two Nones for a request about no task."""
    text = body["messages"][-1]["content"]
    return next((found for found in _TASKS if found[1].question in text), (None, None))


def reply(body):
    (_, task), luck = task_of(body), derive_seed(body["messages"], body["seed"])
    if task is None:
        return "Hello."
    if "response_format" not in body:
        return f"Thought {luck}.\nAnswer: {task.answer if luck % 4 else 'ABCD'[luck // 4 % 4]}"
    system, user = (message["content"] for message in body["messages"])
    total = task.choices[ascii_uppercase.index(task.answer)]
    wanted = body["response_format"]["json_schema"]["schema"]["properties"]
    mark = "broken" if "test data" in system else "fine"
    fields = {
        "code": f"def solve():\n    return {0 if 'broken Steps' in user else total}",
        "approved": True,
        "notes": ["Steps", "Pitfalls"],
        "Steps": [f"{mark} Steps {luck}"],
    }
    return json.dumps({name: fields.get(name, f"{mark} {name} {luck}") for name in wanted})
