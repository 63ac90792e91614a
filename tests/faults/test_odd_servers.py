"""Habits of real servers that must not end up in a label or a cost. servers.jsonl has some."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
from faults.jobs import run
from faults.model import key_of
from loopback import LoopbackServer, Response, completion, error

import e2cam
from e2cam.labeling.label_file import read_labels

SERVERS = list(map(json.loads, Path(__file__).with_name("servers.jsonl").read_text().splitlines()))
ANIMALS = ("badger", "marmot", "otter")
TEAM = e2cam.Team([e2cam.Agent(name, "Adder", "Add.") for name in "ab"], [e2cam.Edge("a", "b")])
OLLAMA = {"system_fingerprint": "fp_ollama"}


def questions(padding=0):
    long = {"marmot": " It sat on a stone." * padding}
    return {name: f"A {name} asks.{long.get(name, '')} What is 2 + 2?" for name in ANIMALS}


def response(send):
    if "status" in send:
        return Response(send["body"], send["status"])
    body = completion(send.get("content", "Answer: 4"), send.get("finish", "stop")).body
    return Response(body | {"usage": send.get("usage", body["usage"])} | send.get("extra", {}))


@pytest.mark.parametrize("case", SERVERS, ids=lambda case: case["id"])
def test_each_listed_server_gives_what_it_should(case):
    def respond(body):
        is_spared = "unless" in case and case["unless"].items() <= body.items()
        applies = case.get("only", "") in str(body["messages"]) and not is_spared
        return response(case["send"] if applies else case.get("otherwise", {}))

    tasks = questions(case.get("long_sentences", 0))
    lines = (json.dumps({"id": name, "question": q, "answer": 4}) for name, q in tasks.items())
    Path("tasks.jsonl").write_text("\n".join(lines))
    expected = case["expected"]
    if isinstance(expected, list):
        expected = next(one for one in expected if one.get("exit") != 0)
    with LoopbackServer(respond) as server:
        words = (
            "label dataset=file dataset.path=tasks.jsonl topology=chain topology.agents=2 out=out "
            f"llm=server llm.base_url={server.url} llm.model={server.model}"
        )
        output = run(words.split(), expected.get("exit", 3 if "failed" in expected else 0))
    assert re.search(expected.get("says", ""), output)
    if expected.get("exit") == 1:
        return
    failed = {x.task_id: x.failure.kind for x in read_labels(Path("out")) if x.failure}
    assert failed == dict(zip(["marmot"], expected.get("failed", ()), strict=False))
    assert max(Counter(map(key_of, server.requests)).values()) == 1
    if each := expected.get("reply_tokens_per_call"):
        spent = json.loads(Path("out/summary.json").read_text())["spent"]
        assert spent["completion_tokens"] == each * len(server.requests)


def failures(respond, padding=0):
    """The kind of each failed task, which a second job gets from the store too."""
    tasks = [e2cam.make_task(q, "4", id=name) for name, q in questions(padding).items()]
    found = []
    with LoopbackServer(respond) as server:
        for out in ("first", "second"):
            llm = e2cam.Server(server.url, server.model, concurrency=1, attempts=2)
            e2cam.label(TEAM, tasks, llm, out=out, cache_dir="calls")
            found.append({x.task_id: x.failure.kind for x in read_labels(Path(out)) if x.failure})
    assert found[0] == found[1]
    return found[0]


def for_marmot(fault, otherwise="Answer: 4"):
    return lambda body: fault if "marmot" in str(body) else otherwise


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        *((completion("Answer: 4", end), None) for end in ("STOP", "eos_token", "COMPLETE", None)),
        (completion("Answer: 4", "SAFETY"), "rejected"),
        (completion("Answer: 4", "insufficient_system_resource"), "unavailable"),
        (completion("<think>Is it 4", "MAX_TOKENS"), "cut_off"),
        (completion("Okay, so it may be 4", "unheard_of", completion_tokens=1000), "cut_off"),
        (completion("Alright, I need to add. Maybe 4", "length"), "cut_off"),
        (completion("Answer: 4, because", "length"), None),
        (error(422, "`inputs` tokens + `max_new_tokens` must be <= 4096"), "overflow"),
        (error(400, "Your input and max_tokens exceed the context window"), "overflow"),
        (completion("It is 4 +", "length", prompt_tokens=4090, completion_tokens=6), "overflow"),
        (completion("It is 4", "length", prompt_tokens=4090, completion_tokens=512), None),
        (error(413, "Request too large"), "overflow"),
        (error(429, "Too many tokens. Check your plan and billing details"), "unavailable"),
        (error(400, "Not this one"), "rejected"),
    ],
)
def test_a_fault_of_one_task_has_its_kind(fault, kind):
    assert failures(for_marmot(fault)) == ({"marmot": kind} if kind else {})


def test_a_model_that_thinks_unasked_has_no_answer_before_its_thought_ends():
    respond = for_marmot(completion("Two and two is 4, or", "length"), "Easy.</think>Answer: 4")
    assert failures(respond) == {"marmot": "cut_off"}


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Your credit balance is too low to access the API"),
        error(403, "Insufficient account balance"),
        error(429, "ExceededBudget: User over budget"),
        error(400, "Das Konto ist leer"),
    ],
)
def test_an_empty_account_stops_the_job(refusal):
    with pytest.raises(e2cam.E2camError, match="account's credit"):
        failures(lambda body: refusal)


def test_tasks_that_are_all_refused_for_their_text_only_fail():
    with pytest.raises(e2cam.E2camError, match="3 failed as rejected"):
        failures(lambda body: error(400, "Not this one") if "asks" in str(body) else "Hi")


@pytest.mark.parametrize(
    ("context", "padding", "marks", "kind"),
    [
        (2048, 300, OLLAMA, "overflow"),  # by only a few tokens
        (2048, 1000, {}, "overflow"),  # behind a gateway
        (8192, 300, OLLAMA, None),  # a whole prompt, whose count happens to be round
    ],
)
def test_a_prompt_that_the_server_cut_short_is_an_overflow(context, padding, marks, kind):
    def respond(body):
        text = str(body["messages"])
        tokens = max(2050, len(text.split())) + text.count(" x") if "marmot" in text else 50
        return Response(completion("Answer: 4", prompt_tokens=min(tokens, context)).body | marks)

    assert failures(respond, padding) == ({"marmot": kind} if kind else {})
