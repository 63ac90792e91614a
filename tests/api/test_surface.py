"""What later releases must keep. Add to this, and never change or remove a line."""

import inspect
import re
from dataclasses import fields
from pathlib import Path

import pytest

import e2cam
from e2cam.workflows.command import settings_class

LABEL = "(team, tasks, llm=None, *, out, labeler='fast', options=None, max_calls=None, **keys)"
EVALUATE = "(explainer, team, tasks, llm=None, *, budget, out, **keys)"
CALIBRATE = "(explainer, team, tasks, llm=None, *, out, **keys)"
JOB = {"seed": 0, "cache_dir": Path("runs/calls"), "sandbox": "bubblewrap", "grader": None}
KEYS = {
    "label": JOB | {"same_answer": None},
    "evaluate": JOB | {"same_answer": None, "repeats": 3},
    "calibrate": JOB | {"max_drop": 1.0, "confidence": 0.95, "budgets": None, "repeats": 1},
}
RUN = "(self, team, question, llm=None, *, budget='A50', max_steps=None, seed=0, cache_dir=None)"
MODEL = f"*, sampling={e2cam.Sampling()}, attempts=8, tag=None, price=None"
CALLS = {
    "Agent": (
        "(id, role, prompt='', function=None, *, model=None, sampling=(), price=None, runs_code=0)"
    ),
    "Program": "(command, *, survey=20, call_limit=100)",
    "Price": "(input, output)",
    "Edge": "(source, target, temporal=False)",
    "Team": (
        "(agents, edges=(), decider=None, rounds=1, decider_function=None, *, output=None, keep=())"
    ),
    "read_team": "(path, functions=())",
    "write_team": "(team, path)",
    "read_tasks": "(path, columns=None)",
    "make_task": "(question, answer='', *, choices=(), id=None, open_ended=False)",
    "label": LABEL,
    "label_async": LABEL,
    "train": "(labels, *, out, model=None, trainer=None, seed=0, **settings)",
    "load_dataset": "(labels, **settings)",
    "load_explainer": "(folder, trust_code=False)",
    "evaluate": EVALUATE,
    "evaluate_async": EVALUATE,
    "calibrate": CALIBRATE,
    "calibrate_async": CALIBRATE,
    "run": "(command, *overrides, **settings)",
    "Sampling": (
        "(temperature=0.7, top_p=0.8, top_k=20, min_p=0.0, max_tokens=1000, thinking=False)"
    ),
    "Server": (
        f"(base_url, model, {MODEL}, api_key_env='OPENAI_API_KEY', extensions=True, "
        "concurrency=None, timeout=600.0, omit=(), extra_body=None, logprobs=False)"
    ),
    "Vllm": (
        f"(model='Qwen/Qwen3-8B', {MODEL}, command=None, tensor_parallel=1, data_parallel=1, "
        "extra_args=(), port=None, startup_timeout=1800.0, concurrency=None, timeout=600.0, "
        "omit=(), extra_body=None, logprobs=False, max_model_len=None)"
    ),
    "Local": (
        f"(model='HuggingFaceTB/SmolLM2-360M-Instruct', {MODEL}, device='auto', batch_size=32, "
        "logprobs=False)"
    ),
    "Recorded": f"(model=None, {MODEL})",
    "Simulated": f"(world=0, {MODEL})",
    "Reply": "(text, prompt_tokens=None, completion_tokens=None)",
    "versioned": "(function, version=None)",
    "from_langgraph": "(graph, agents=(), *, decider=None)",
    "from_graphflow": "(flow, agents=(), *, decider=None)",
    "from_networkx": "(graph, agents=(), *, decider=None)",
    "from_pyg": "(data, roles, *, decider=None)",
    "from_adjacency": "(matrix, roles, *, decider=None)",
    "to_langgraph": "(team, llm=None, *, kind)",
    "to_graphflow": "(team, llm=None, *, kind)",
    "to_networkx": "(team)",
    "to_mermaid": "(team)",
}
ATTRIBUTES = {
    "Team": "agents edges decider rounds decider_function",
    "Agent": "id role prompt function",
    "Task": "id kind question answer choices statement",
    "Turn": "agent question messages seed chat",
    "Message": "sender role text temporal",
    "Scores": "agents edges",
    "Answer": "answer reply steps stopped tokens money",
    "Result": "folder calls failures value",
    "LabelSummary": "labelled failed failures accuracy no_signal cut_off agreement",
    "ArmResult": (
        "pruner n failed accuracy accuracy_low accuracy_high tokens tokens_saved delta delta_low "
        "delta_high vs_random vs_random_low vs_random_high agents_kept edges_kept"
    ),
}


def spelled(call):
    parameters = inspect.signature(call).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def test_these_are_all_the_names():
    assert {*e2cam.__all__} == {*CALLS, *ATTRIBUTES, "Explainer", "E2camError", "__version__"}
    assert all(getattr(e2cam, name) for name in e2cam.__all__)
    with pytest.raises(AttributeError):
        _ = e2cam.Session


def arguments(signature):
    """Keywords may be added, and their order is free."""
    positional, _, keywords = signature[1:-1].partition("*, ")
    return positional, set(re.findall(r"(?:[^ ,(]|\(.*?\))+", keywords))


def test_calls_keep_their_arguments_and_defaults():
    for name, then in CALLS.items():
        positional, keywords = arguments(spelled(getattr(e2cam, name)))
        assert positional.startswith(arguments(then)[0]), name
        assert keywords >= arguments(then)[1], name
    for command, keys in KEYS.items():
        assert {key: settings_class(command).model_fields[key].default for key in keys} == keys
    methods = {k: spelled(v) for k, v in vars(e2cam.Explainer).items() if not k.startswith("_")}
    plain = dict.fromkeys(("score", "explain"), "(self, team, question, budget)")
    plain |= {"run": RUN, "run_async": RUN}
    assert methods == plain | {"prune": "(self, team, question, budget, keep=())"}


def test_results_keep_their_attributes():
    for name, attributes in ATTRIBUTES.items():
        kind = getattr(e2cam, name)
        assert {*attributes.split()} <= {*dir(kind), *(field.name for field in fields(kind))}, name
