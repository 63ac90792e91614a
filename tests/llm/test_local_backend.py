import asyncio
import json
import threading
from dataclasses import replace

import pytest

from e2cam.errors import E2camError
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import ChatMessage, Request, Sampling
from e2cam.llm.client import LLM
from e2cam.llm.local import Local
from e2cam.llm.store import CallStore

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GREEDY = Sampling(temperature=0, max_tokens=10)
HOT = Sampling(temperature=1.5, top_p=1.0, top_k=50, max_tokens=8)
FIELDS = {"word": {"type": "string", "maxLength": 6}, "sure": {"type": "boolean"}}
SCHEMA = json.dumps(
    {"type": "object", "properties": FIELDS, "required": [*FIELDS], "additionalProperties": False}
)


def ask(question, sampling=GREEDY, seed=0):
    return Request(
        (ChatMessage("system", "Answer briefly."), ChatMessage("user", question)), sampling, seed
    )


def run(model, *waves, **options):
    """Send each wave of requests at once, and return all replies and errors in order."""

    async def main():
        async with LLM(Local(str(model), **options).backend(), CallStore(None)) as llm:
            replies = []
            for wave in waves:
                replies += await asyncio.gather(*map(llm.complete, wave), return_exceptions=True)
            return replies

    return asyncio.run(main())


def assert_as_generated(name, requests, replies):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    for request, reply in zip(requests, replies, strict=True):
        inputs = tokenizer.apply_chat_template(
            [vars(message) for message in request.messages],
            add_generation_prompt=True,
            return_tensors="pt",
            return_dict=True,
        )
        length = inputs["input_ids"].shape[1]
        limit = request.sampling.max_tokens
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=limit)[0, length:]
        assert reply.text == tokenizer.decode(tokens, skip_special_tokens=True)
        assert (reply.prompt_tokens, reply.completion_tokens) == (length, len(tokens))
        assert reply.cut_off == (tokens[-1] != tokenizer.eos_token_id)


@pytest.fixture(scope="module")
def tokenizer():
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(MODEL)
    except OSError:
        pytest.skip(f"needs to download {MODEL}")


@pytest.fixture(scope="module")
def tiny(tokenizer, tmp_path_factory):
    """Qwen3's architecture with random weights, and a sliding window in one layer."""
    import torch
    from transformers import Qwen3Config, Qwen3ForCausalLM

    config = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
        max_position_embeddings=128,
        use_sliding_window=True,
        sliding_window=12,
        max_window_layers=1,
        initializer_range=0.3,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("tiny")
    Qwen3ForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.slow
def test_greedy_replies_of_a_real_model_equal_transformers_own(tokenizer):
    requests = [
        ask("What is the capital of France?"),
        ask("What is the capital of Spain, and which river runs through it?"),
        ask("What is the capital of France?", seed=1),
    ]
    replies = run(MODEL, requests)
    assert_as_generated(MODEL, requests, replies)
    assert {reply.finish_reason for reply in replies} == {"stop", "length"}


def test_rows_that_join_and_leave_midway_equal_transformers_own(tiny):
    requests = [
        ask("Count: " + "one two " * i, replace(GREEDY, max_tokens=limit))
        for i, limit in enumerate([50, 3, 1, 20, 7])
    ]
    assert_as_generated(tiny, requests, run(tiny, requests, batch_size=2))


def test_the_mean_log_probability_is_the_models_own(tiny):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    request, model = ask("Hello"), AutoModelForCausalLM.from_pretrained(tiny)
    inputs = AutoTokenizer.from_pretrained(tiny).apply_chat_template(
        [vars(message) for message in request.messages],
        add_generation_prompt=True,
        return_tensors="pt",
        return_dict=True,
    )
    steps = model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=10,
        output_logits=True,
        return_dict_in_generate=True,
    ).logits
    expected = torch.cat(steps).log_softmax(1).amax(1).mean().item()
    assert run(tiny, [request], logprobs=True)[0].logprob == pytest.approx(expected, abs=1e-4)
    assert run(tiny, [request])[0].logprob is None


def test_a_seed_fixes_the_reply_whatever_its_batch_mates(tiny):
    wanted = ask("Name a colour.", HOT, seed=3)
    mates = [ask("Name a colour.", HOT, seed=4), ask("Name a very large animal.")]
    (alone,) = run(tiny, [wanted])
    other_seed, _, together = run(tiny, [*mates, wanted])
    assert together.text == alone.text != other_seed.text


def test_each_request_is_sampled_by_its_own_settings(tiny):
    narrow = [replace(HOT, top_k=1), replace(HOT, top_p=1e-6), replace(HOT, min_p=1.0)]
    settings = [replace(HOT, temperature=0), HOT, *narrow]
    greedy, hot, *narrowed = run(tiny, [ask("Hello", sampling) for sampling in settings])
    assert {reply.text for reply in narrowed} == {greedy.text} != {hot.text}


def test_a_schema_makes_even_random_weights_write_compact_json(tiny):
    roomy = replace(HOT, max_tokens=60)
    bound = [replace(ask("Hello", roomy, seed), schema=SCHEMA) for seed in range(4)]
    *replies, free = run(tiny, [*bound, ask("Hello", HOT)])
    for reply in replies:
        assert not reply.cut_off
        assert list(json.loads(reply.text)) == ["word", "sure"]
        assert reply.text.startswith('{"word":"')
        assert reply.text.endswith(('","sure":true}', '","sure":false}'))
    assert len({reply.text for reply in replies}) > 1
    alone = run(tiny, [bound[2]], [ask("Hello", HOT)])
    assert [reply.text for reply in alone] == [replies[2].text, free.text]


def test_a_schema_binds_only_after_the_thinking(tokenizer):
    from copy import deepcopy

    import torch

    from e2cam.llm.engine.sampler import Constraint, vocabulary_of

    thinker = deepcopy(tokenizer)
    thinker.add_tokens(["</think>"])
    logits = torch.zeros(len(thinker) + 7)
    vocabulary = vocabulary_of(thinker, len(logits), [thinker.eos_token_id])
    constraint = Constraint(SCHEMA, vocabulary, *thinker.encode("</think>"))
    for token in thinker.encode("Hmm</think>"):
        assert constraint.restrict(logits).isfinite().all()
        constraint.advance(token)
    allowed = constraint.restrict(logits).isfinite().nonzero()
    assert {thinker.decode(token)[0] for token in allowed} == {"{"}


@pytest.mark.parametrize("schema", ["{", '{"type": "array", "uniqueItems": true}'])
def test_a_schema_that_cannot_be_enforced_stops_the_job(tiny, schema):
    (error,) = run(tiny, [replace(ask("Hello"), schema=schema)])
    assert isinstance(error, E2camError)
    assert "cannot enforce this JSON Schema" in str(error)


def test_shared_prefixes_are_computed_once(tiny):
    first, twin, cousin, later = run(
        tiny,
        [ask("Add 2 and 3."), ask("Add 2 and 3.", seed=1), ask("Add 2 and 4.")],
        [ask("Add 2 and 4.", seed=1)],
    )
    assert first.cached_tokens == 0
    assert twin.cached_tokens == later.cached_tokens == first.prompt_tokens - 1
    assert 0 < cousin.cached_tokens < twin.cached_tokens
    assert (twin.text, later.text) == (first.text, cousin.text)


def test_a_full_prefix_cache_forgets_without_changing_replies(tiny, monkeypatch):
    monkeypatch.setattr("e2cam.llm.engine.batcher._PREFIX_CACHE_BYTES", 1)
    first, second = run(tiny, [ask("Hello")], [ask("Hello", seed=1)])
    assert second == first


def test_the_context_limits_prompts_and_replies(tiny):
    overflow, clamped = run(
        tiny, [ask("a " * 200), ask("a " * 100, replace(GREEDY, max_tokens=99))]
    )
    assert isinstance(overflow, CallFailedError)
    assert overflow.kind == "overflow"
    assert clamped.cut_off
    assert clamped.tokens == 128


def test_an_error_in_the_job_stops_the_worker(tiny):
    async def main():
        async with LLM(Local(str(tiny), batch_size=1).backend(), CallStore(None)) as llm:
            requests = [ask("Go on.", replace(HOT, max_tokens=99), seed) for seed in range(50)]
            calls = [asyncio.ensure_future(llm.complete(request)) for request in requests]
            await calls[0]
            raise LookupError

    with pytest.raises(LookupError):
        asyncio.run(main())
    assert not [thread for thread in threading.enumerate() if "e2cam-local" in thread.name]


def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    (error,) = run(tmp_path, [ask("Hello")])
    assert isinstance(error, E2camError)
    assert f"Cannot load the model {tmp_path}" in str(error)


def test_an_unknown_device_is_named(tmp_path):
    (error,) = run(tmp_path, [ask("Hello")], device="gpu")
    assert isinstance(error, E2camError)
    assert "llm.device=gpu" in str(error)
