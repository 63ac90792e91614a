"""A request's own model, and the options that change what is sent."""

import asyncio
from contextlib import closing
from dataclasses import replace

import pytest
from loopback import MODEL, LoopbackServer, completion

from e2cam import E2camError, Local, Server, Simulated, Vllm
from e2cam.llm.calls import ChatMessage, Request, Sampling
from e2cam.llm.client import LLM
from e2cam.llm.store import CallStore

URL = "http://127.0.0.1:1/v1"  # never called
ASK = Request((ChatMessage("user", "6 × 7?"),), Sampling(), 7)
OTHER = replace(ASK, model="other")


def call(model, request=ASK, folder=None):
    async def main():
        with closing(CallStore(folder)) as store:
            async with LLM(model.backend(), store) as llm:
                return await llm.complete(request)

    return asyncio.run(main())


@pytest.mark.parametrize(
    "model",
    [
        Server(URL, "m"),
        Server([URL, f"{URL}2"], "no", extensions=False, tag="no"),
        Server(URL, "m", omit=["seed"], extra_body={"a": 1}),
        Vllm(tag="v2"),
    ],
)
def test_a_requests_model_is_keyed_as_the_back_ends_own_would_be(model):
    backend = model.backend()
    assert backend.identity_of(OTHER) == replace(model, model="other").backend().identity
    assert backend.identity_of(ASK) == backend.identity


def test_a_tag_keeps_simulated_calls_apart_too():
    keyed = Simulated(tag="v2").backend().identity_of
    assert (keyed(ASK), keyed(OTHER)) == ("simulated/1/world-0@v2", "simulated/1/world-0@v2/other")


def test_a_requests_model_is_sent_and_shares_stored_calls(tmp_path):
    with LoopbackServer(lambda body: body["model"], others=["other"]) as server:
        assert call(Server(server.url, MODEL), ASK, tmp_path).text == MODEL
        assert call(Server(server.url, MODEL), OTHER, tmp_path).text == "other"
        assert call(Server(server.url, "other"), ASK, tmp_path).text == "other"
    assert len(server.requests) == 2


def test_a_requests_model_that_is_not_served_is_named():
    message = f"does not serve 'other'. Set the agent's model.*{MODEL}"
    with LoopbackServer() as server, pytest.raises(E2camError, match=message):
        call(Server(server.url, MODEL), OTHER)


def test_the_local_back_end_refuses_another_model_before_it_loads_its_own():
    with pytest.raises(E2camError, match=r"model other.*holds only own.*llm=server"):
        call(Local("own"), OTHER)
    assert Local("other").backend().identity_of(OTHER) == "local/other"


def test_a_simulated_model_has_calls_of_its_own():
    backend = Simulated().backend()
    assert backend.identity_of(ASK) == backend.identity != backend.identity_of(OTHER)


def test_parameters_are_left_out_and_added():
    options = {"omit": ["seed", "top_p"], "extra_body": {"reasoning_effort": "none"}}
    with LoopbackServer() as server:
        call(Server(server.url, MODEL, extensions=False, **options))
    assert list(server.requests[0])[2:] == ["temperature", "max_tokens", "reasoning_effort"]


def test_only_options_that_change_replies_change_keys():
    def identity(**options):
        return Server(URL, "m", **options).backend().identity

    assert identity(logprobs=True, extra_body={}) == "m"
    assert identity(extensions=False) == "m#no-extensions"
    assert identity(omit=["top_p", "seed"]) == identity(omit=["seed", "top_p"]) != "m"
    assert identity(extra_body={"a": 1, "b": 2}) == identity(extra_body={"b": 2, "a": 1})
    assert len({"m", identity(extra_body={"a": 1}), identity(extra_body={"a": 2})}) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"omit": ["sed"]}, "Did you mean 'seed'"),
        ({"extra_body": {"stream": True}}, "cannot set stream"),
        ({"extra_body": {"a": object()}}, "plain JSON"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(E2camError, match=message):
        Server(URL, "m", **options).backend()


def test_the_mean_log_probability_is_asked_for_and_stored(tmp_path):
    def respond(body):
        response = completion("4 2")
        if body.get("logprobs"):
            response.body["choices"][0]["logprobs"] = {
                "content": [{"logprob": -1}, {"logprob": -2}]
            }
        return response

    with LoopbackServer(respond) as server:
        assert call(Server(server.url, MODEL)).logprob is None
        assert call(Server(server.url, MODEL, logprobs=True), folder=tmp_path).logprob == -1.5
    assert call(Server(server.url, MODEL), folder=tmp_path).logprob == -1.5
