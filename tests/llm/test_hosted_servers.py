"""A labelling job against mocks of the servers that people use, each with its own habits."""

import asyncio
import json
from dataclasses import replace

import pytest
from loopback import MODEL, LoopbackServer, Response, completion, error
from talk import EXPLAINER

import e2cam
from e2cam.cli.main import main as command
from e2cam.llm.backend import CallCap, CallFailedError
from e2cam.llm.calls import ChatMessage, Request, Sampling
from e2cam.llm.client import LLM
from e2cam.llm.store import CallStore

TEAM = e2cam.Team(
    [
        e2cam.Agent("expert", "Expert", "You hold the code."),
        e2cam.Agent("chatter", "Chatter", "You chat."),
        e2cam.Agent("solver", "Solver", "You solve."),
    ],
    [e2cam.Edge("expert", "solver"), e2cam.Edge("chatter", "solver")],
)
TASKS = [e2cam.make_task(f"Which number opens the {what}?", "42") for what in ("door", "safe")]
EXTENSIONS = ("top_k", "min_p", "chat_template_kwargs")
ASK = Request((ChatMessage("user", "?"),), Sampling(), 0)


def text(body):
    """The team is right only if the solver hears the expert."""
    system, user = body["messages"][0]["content"], body["messages"][-1]["content"]
    if "You hold" in system:
        return "A whisper."
    if "You chat" in system:
        return "Fine weather."
    is_told = "A whisper" in user if "You solve" in system else "Answer: 42" in user
    return f"Answer: {42 if is_told else 7}"


def refusing(refusals, answer=text):
    def respond(body):
        return next((refusals[name] for name in refusals if name in body), None) or answer(body)

    return respond


def thought(body):
    response = completion(text(body))
    response.body["usage"]["completion_tokens_details"] = {"reasoning_tokens": 3}
    return response


openai = refusing(
    {name: error(400, f"Unknown parameter: '{name}'.") for name in EXTENSIONS}
    | {
        "max_tokens": error(
            400,
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use "
            "'max_completion_tokens' instead.",
        ),
        "temperature": error(400, "Unsupported value: 'temperature' does not support 0.7."),
        "top_p": error(400, "Unsupported parameter: 'top_p' is not supported with this model."),
        "logprobs": error(403, "You are not allowed to request logprobs from this model"),
    },
    thought,
)
gemini = refusing(
    {
        name: Response([error(400, f'Invalid JSON payload. Unknown name "{name}".').body], 400)
        for name in ("seed", *EXTENSIONS)
    }
)
mistral = refusing(
    {
        name: Response(
            {
                "message": {
                    "detail": [{"loc": ["body", name], "msg": "Extra inputs are not permitted"}]
                }
            },
            422,
        )
        for name in ("seed", *EXTENSIONS)
    },
    lambda body: completion(
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": "Answer: 42"}]},
            {"type": "text", "text": text(body)[:4]},
            {"type": "text", "text": text(body)[4:]},
        ]
    ),
)


def claude(body):
    if {"temperature", "top_p"} <= body.keys():
        return error(400, "`temperature` and `top_p` cannot both be specified for this model.")
    return text(body)


def ollama(body):
    is_off = body.get("reasoning_effort") == "none"
    response = completion(text(body)) if is_off else completion("", "length", reasoning="Hmm")
    return Response(response.body | {"system_fingerprint": "fp_ollama"})


def old_ollama(body):
    if "reasoning_effort" in body:
        return error(400, "invalid reasoning value: 'none'")
    response = completion(text(body), reasoning="Hmm")
    return Response(response.body | {"system_fingerprint": "fp_ollama"})


@pytest.fixture
def label(tmp_path):
    def label(respond, out="out", **options):
        with LoopbackServer(respond) as server:
            llm = e2cam.Server(server.url, MODEL, attempts=2, same_model=True, **options)
            e2cam.label(TEAM, TASKS, llm, out=tmp_path / out, cache_dir=tmp_path / "calls")
        lines = (tmp_path / out / "labels.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines], server.requests

    return label


def assert_right(label):
    effects = {edge["source"]: edge["effect"] for edge in label["edges"]}
    assert effects["expert"] > effects["chatter"] == 0


NO_EXTENSIONS = "no chat_template_kwargs, no min_p"
UNSEEDED = [f"with {NO_EXTENSIONS}, no seed, no top_k.", "not paired"]


@pytest.mark.parametrize(
    ("respond", "said"),
    [
        (text, []),
        (
            openai,
            [
                "with max_completion_tokens for max_tokens, no chat_template_kwargs, no logprobs, "
                "no min_p, no temperature, no top_k, no top_p.",
                "thinks though",
            ],
        ),
        (gemini, UNSEEDED),
        (mistral, [*UNSEEDED, "thinks though"]),
        (claude, ["with no top_p."]),
        (ollama, ["with reasoning_effort=none."]),
        (old_ollama, ["with no reasoning_effort.", "thinks though"]),
    ],
    ids=["plain", "openai", "gemini", "mistral", "claude", "ollama", "old_ollama"],
)
def test_labels_are_right_and_each_change_is_said_once(label, warnings, respond, said):
    labels, requests = label(respond, logprobs=True)
    for one in labels:
        assert_right(one)
    assert len(warnings()) == len(said)
    assert all(words in " ".join(warnings()) for words in said)
    assert isinstance(respond(requests[-1]), str) or respond(requests[-1]).status == 200
    assert all(body.get("max_tokens", body.get("max_completion_tokens")) for body in requests)

    assert label(respond, out="from-the-store") == (labels, [])
    assert sorted(warnings()[len(said) :]) == sorted(warnings()[: len(said)])


def test_a_seed_that_the_user_omits_unpairs_the_runs_too(label, warnings):
    _, requests = label(text, omit=["seed"])
    assert not any("seed" in body for body in requests)
    assert "not paired" in warnings()[-1]


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (error(403, "Your input was flagged", metadata={"flagged_input": "seed"}), "rejected"),
        (Response(error(403, "This model requires moderation", code=403).body), "rejected"),
        (Response(error(400, "The maximum context length is 9", code=400).body), "overflow"),
        (error(400, "The input (99) is longer than the model's context length (9)."), "overflow"),
        (error(400, "Input length (99) exceeds the maximum allowed length (9)."), "overflow"),
        (error(400, "prompt is too long: 99 tokens > 9 maximum"), "overflow"),
        (completion(None, reasoning="Hmm"), "cut_off"),
    ],
    ids=["moderation", "in_200", "overflow_in_200", "sglang", "sglang_2", "claude", "only_thought"],
)
def test_a_fault_of_one_task_leaves_the_other_labelled(label, fault, kind):
    (failed, right), _ = label(lambda body: fault if "door" in str(body) else text(body))
    assert (failed["status"], failed["failure"]["kind"]) == ("failed", kind)
    assert_right(right)


@pytest.mark.parametrize(
    ("respond", "options", "fix"),
    [
        (lambda body: Response(error(402, "Top up", code=402).body), {}, "Top up.*credit"),
        (lambda body: Response(error(401, "Who?", code=401).body), {}, "llm.api_key_env"),
        (lambda body: error(403, "Forbidden"), {}, "llm.api_key_env"),
        (lambda body: error(400, "temperature must be at most 0.5"), {}, r"llm\.sampling"),
        (refusing({"x": error(400, "Unknown field x")}), {"extra_body": {"x": 1}}, "extra_body"),
        (openai, {"extra_body": {"top_p": 0.1}}, "extra_body"),
        (lambda body: error(400, "max_tokens, max_completion_tokens: unsupported"), {}, "llm.omit"),
    ],
)
def test_what_cannot_be_adapted_stops_the_job_with_its_fix(label, respond, options, fix):
    with pytest.raises(e2cam.E2camError, match=fix):
        label(respond, **options)


def ask(server, requests, cap=None):
    async def main():
        backend = e2cam.Server(server.url, MODEL).backend()
        async with LLM(backend, CallStore(None), cap=cap) as llm:
            for request in requests:
                await llm.complete(request)
        return llm.notes

    return asyncio.run(main())


def test_each_model_is_adapted_to_once_and_apart_and_refusals_are_not_charged():
    def respond(body):
        return claude(body) if body["model"] == "claude" else "Hi"

    requests = [replace(ASK, model=m, seed=s) for s in (0, 1) for m in ("claude", None)]
    with LoopbackServer(respond, others=["claude"]) as server:
        assert ask(server, requests, CallCap(4)) == ["Calls to claude are sent with no top_p."]
    assert ["top_p" in body for body in server.requests] == [True, False, True, False, True]


def test_a_reply_that_is_asked_for_again_without_thinking_is_charged():
    with LoopbackServer(ollama) as server, pytest.raises(CallFailedError, match="max_calls=1"):
        ask(server, [ASK], CallCap(1))
    assert len(server.requests) == 1


def test_the_share_of_prompt_tokens_from_the_prefix_cache_is_reported(tmp_path, capsys):
    with LoopbackServer(lambda body: completion("Answer: A", cached=4)) as server:
        job = f"dataset=synthetic limit=1 topology=chain out={tmp_path} cache_dir={tmp_path}"
        command(f"label llm=server llm.base_url={server.url} llm.model={MODEL} {job}".split())
    assert "prefix cache held 40% of the prompt tokens" in capsys.readouterr().out


@pytest.mark.parametrize(("counts", "money"), [(True, 6 * 10 + 4 * 1 + 5 * 100), (False, None)])
def test_cached_input_has_its_own_price_and_no_usage_has_none(counts, money):
    body = completion("Answer: 4", prompt_tokens=10, completion_tokens=5, cached=4).body
    team = e2cam.Team([e2cam.Agent("a", "Math Solver")], decider="vote")
    with LoopbackServer(lambda _: Response(body if counts else body | {"usage": None})) as server:
        price = e2cam.Price(input=10e6, output=100e6, cached=1e6)
        llm = e2cam.Server(server.url, server.model, price=price)
        answer = e2cam.load_explainer(EXPLAINER).run(team, "2 + 2?", llm, budget="E0+N0")
    assert (answer.money, answer.tokens) == (money, money and 15)
