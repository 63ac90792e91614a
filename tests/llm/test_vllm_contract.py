"""What we rely on in vLLM, checked against a real server with a few short calls."""

import asyncio
import json
import os
from dataclasses import replace

import pytest

from e2cam.errors import E2camError
from e2cam.llm.backend import CallFailedError
from e2cam.llm.calls import ChatMessage, Request, Sampling
from e2cam.llm.server import Server

URL = os.environ.get("E2CAM_VLLM_URL", "")
API_KEY = os.environ.get("OPENAI_API_KEY")
STORY = "Tell a long story about anything."
SHORT = Sampling(max_tokens=12)

pytestmark = [
    pytest.mark.vllm,
    pytest.mark.skipif(not URL, reason="needs a vLLM server: set E2CAM_VLLM_URL to its /v1 URL"),
]


@pytest.fixture(scope="module")
def model():
    import openai

    with openai.OpenAI(base_url=URL, api_key=API_KEY or "none") as client:
        return client.models.list().data[0]


def call(name, prompt, sampling=SHORT, seed=0, schema=None, logprobs=False):
    async def main():
        backend = Server(URL, name, logprobs=logprobs).backend()
        await backend.start()
        try:
            request = Request((ChatMessage("user", prompt),), sampling, seed, schema)
            return await backend.complete(request)
        finally:
            await backend.close()

    return asyncio.run(main())


def test_the_seed_decides_the_sample(model):
    hot = replace(SHORT, temperature=1.5, top_p=1.0)
    # The first call warms the prefix cache, so that the two with one seed are computed alike.
    other, first, again, another = (call(model.id, STORY, hot, seed).text for seed in (1, 2, 2, 3))
    assert first == again
    assert len({other, first, another}) > 1


def test_log_probabilities_come_when_asked_for(model):
    assert -20 < call(model.id, STORY, logprobs=True).logprob < 0


def test_a_long_reply_is_cut_off_at_max_tokens(model):
    reply = call(model.id, STORY)
    assert (reply.finish_reason, reply.completion_tokens) == ("length", SHORT.max_tokens)
    assert 0 <= reply.cached_tokens <= reply.prompt_tokens
    assert reply.prompt_tokens > len(STORY.split())


def test_a_short_reply_stops_by_itself_without_thinking(model):
    greedy = Sampling(temperature=0, max_tokens=64)
    reply = call(model.id, "What is the capital of France? Answer in one word.", greedy)
    assert (reply.finish_reason, reply.reasoning) == ("stop", "")
    assert "Paris" in reply.text


def test_the_thinking_switch_is_accepted(model):
    reply = call(model.id, STORY, replace(SHORT, thinking=True))
    assert reply.cut_off
    assert reply.reasoning
    assert not reply.text


def test_a_reply_follows_its_schema_in_order(model):
    properties = {"mood": {"enum": ["glad", "sad"]}, "long": {"type": "boolean"}}
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    # The prompt asks for prose, so only the constraint can make this JSON.
    reply = call(model.id, STORY, Sampling(temperature=0, max_tokens=64), schema=json.dumps(schema))
    assert reply.finish_reason == "stop"
    written = json.loads(reply.text)
    assert list(written) == ["mood", "long"]
    assert written["mood"] in ("glad", "sad")


def test_overflow_fails_only_its_call(model):
    with pytest.raises(CallFailedError) as caught:
        call(model.id, "word " * (model.max_model_len + 1))
    assert caught.value.kind == "overflow"


def test_a_wrong_model_lists_the_served_one(model):
    with pytest.raises(E2camError, match=r"llm\.model") as caught:
        call("no-such-model", STORY)
    assert model.id in str(caught.value)
