"""Who made a call, what it read, and how that is taken out."""

import json

import pytest
from loopback import LoopbackServer
from proxying import ask, chat, in_loop, team_of

from e2cam.graph.team import Agent, Edge, Team
from e2cam.proxy.cast import question_in, recognised
from e2cam.proxy.chat import Chat
from e2cam.proxy.transcript import Exchange, Transcript, keeping

QUESTION = "Is 42 the answer to it all?"
LONG = 'Say "no", since\nnobody knows the question.'
TEAM = Team([Agent(name, name, name) for name in "abc"], [("a", "c"), ("b", "c")])
CALL = {"id": "t1", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}


def parsed(*arguments, **more):
    return Chat(json.dumps(chat(*arguments, **more)).encode())


async def pruned(said, request, gate=None, transcript=None):
    """The messages of c's request, and whether it is skipped. With no `gate`, a is unread."""
    transcript = transcript or Transcript(QUESTION, TEAM)
    for agent, message in said:
        message = message if isinstance(message, dict) else {"content": message}
        transcript.record(Exchange(agent, []), {"choices": [{"message": message}]})
    gate = gate or keeping(TEAM.without([Edge("a", "c")]))
    *_, exchange = await transcript.admit(request, TEAM.agent("c"), gate)
    return request.body["messages"][1:], exchange.is_skipped


@pytest.mark.parametrize(
    ("a", "b", "sent", "left"),
    [
        (LONG, "Yes.", f"A wrote {LONG} B wrote Yes.", "A wrote [omitted] B wrote Yes."),
        (LONG, "Yes.", json.dumps([LONG, "Yes."]), '["[omitted]", "Yes."]'),
        (f"<think>Hm.</think>\n{LONG}\n", "Yes.", f"({LONG})", "([omitted])"),
        (json.dumps({"plan": [LONG]}), "Yes.", f"Plan: {LONG}", "Plan: [omitted]"),
        (
            "42",
            "41",
            f"{QUESTION}\nOf 42 votes, a: 42\nb: 41",
            f"{QUESTION}\nOf 42 votes, a: [omitted]\nb: 41",
        ),
        ("42", "42", "a: 42\nb: 42", "a: [omitted]\nb: 42"),
        (LONG, f"I quote: {LONG}", f"{LONG}|I quote: {LONG}", f"[omitted]|I quote: {LONG}"),
        (QUESTION, "Yes.", QUESTION, QUESTION),
    ],
    ids=["quoted", "escaped", "thought", "field", "short", "equal", "nested", "question"],
)
@in_loop
async def test_only_the_removed_message_goes(a, b, sent, left):
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    for form in (lambda text: text, lambda text: [image, {"type": "text", "text": text}]):
        request = parsed("c", {"role": "user", "content": form(sent)})
        messages, _ = await pruned([("a", a), ("b", b)], request)
        assert messages == [{"role": "user", "content": form(left)}]


@in_loop
async def test_a_tool_call_and_its_result_stay_paired():
    asked = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    result = {"role": "tool", "tool_call_id": "t1", "content": "It is 7."}
    (call, reply), _ = await pruned([("a", asked)], parsed("c", asked, result))
    assert call["tool_calls"] == [CALL | {"function": {"name": "f", "arguments": "{}"}}]
    assert reply == result | {"content": "[omitted]"}
    assert (await pruned([("c", asked)], parsed("c", asked, result)))[0] == [asked, result]
    # An agent that is another's tool is the sender of its result.
    (_, reply), _ = await pruned([("c", asked), ("a", "It is 7.")], parsed("c", asked, result))
    assert reply["content"] == "[omitted]"
    (_, reply), _ = await pruned([("a", "It is 7."), ("c", asked)], parsed("c", asked, result))
    assert reply == result


@pytest.mark.parametrize(
    "steering", [{"tools": [{}]}, {"response_format": {"type": "json_object"}}, {"n": 2}]
)
@in_loop
async def test_a_call_that_steers_is_never_answered_for(steering):
    gate = keeping(TEAM.without(["c"]))
    assert (await pruned([("a", LONG)], parsed("c", LONG), gate))[1]
    request = parsed("c", LONG, **steering)
    assert await pruned([("a", LONG)], request, gate) == (
        [{"role": "user", "content": LONG}],
        False,
    )


@pytest.mark.parametrize("first_drops", [True, False])
@in_loop
async def test_a_decision_stands_so_that_a_cached_prefix_does(first_drops):
    gates = [keeping(TEAM.without([Edge("a", "c")])), keeping(TEAM)][:: 1 if first_drops else -1]
    transcript = Transcript(QUESTION, TEAM)
    before, _ = await pruned([("a", LONG)], parsed("c", LONG), gates[0], transcript)
    after, _ = await pruned([("b", "More.")], parsed("c", LONG, "More."), gates[1], transcript)
    assert (
        after[0] == before[0] == {"role": "user", "content": "[omitted]" if first_drops else LONG}
    )


@in_loop
async def test_agents_are_known_by_name_prompt_or_template():
    def program(question, url):
        route = ask(url, "Pick a desk.", f"<q>{question}</q>")
        notes = ask(url, f"You are the librarian. Context: {hash(question)} pages.", question)
        draft = ask(url, "Same prompt.", question, notes, headers={"X-E2cam-Agent": "drafter"})
        ask(url, "Same prompt.", question, headers={"X-E2cam-Agent": "idler"})
        critique = ask(url, None, f"Q: {question}\nFind fault with this draft: {draft}")
        ask(url, "Pick a desk.", f"<q>{question}</q>", critique)
        return f"{route}: " + ask(url, f"You are an editor. The task is: {question}", critique)

    def respond(body):
        return (
            "maths"
            if "Pick a desk" in str(body)
            else f"This is reply {len(server.requests)} of many."
        )

    with LoopbackServer(respond) as server:
        team = await team_of(program, server)
    router, critic = "pick_a_desk", "find_fault_with"
    assert team.agent_ids == ("idler", "librarian", router, "drafter", critic, "editor")
    assert set(team.edges) == {
        *(Edge("librarian", "drafter"), Edge("drafter", critic)),
        *(Edge(critic, router, temporal=True), Edge(critic, "editor")),
    }
    assert (team.pinned, team.output, team.calls) == ({router, "editor"}, "editor", 7)
    frames = {frame.agent: frame for frame in team.program.frames}
    for agent, request in [
        (router, parsed("Pick a desk.", "<q>Why?\nHow?</q>")),
        ("librarian", parsed("You are the librarian. Context: new.", "Why?\nHow?")),
        (critic, parsed(None, "Q: Why?\nHow?\nFind fault with this draft: x")),
        ("editor", parsed("You are an editor. The task is: Why?\nHow?", "x")),
    ]:
        assert recognised(team, request).id == agent
        assert question_in(request, frames[agent]) == "Why?\nHow?"
    for stranger in (
        parsed("Pick a desk. Be rude.", "x"),
        parsed("Pick a desk.", "x", model="other"),
    ):
        assert recognised(team, stranger) is None
