"""Programs on the real libraries, which know nothing of e2cam, and a model for them on loopback.

In each, the poet is useless, and the reporter is right only if it reads what the solver found.
"""

import json
import os
import re
import runpy
import threading
from collections import Counter
from pathlib import Path
from typing import Literal

from loopback import MODEL, Response
from talk import NO_TRACING

os.environ.update(NO_TRACING, OPENAI_AGENTS_DISABLE_TRACING="1")
EXAMPLE = Path(__file__).parents[1] / "data" / "examples" / "program.py"
POET, SOLVER, REPORTER = (f"You are a {role}." for role in ("poet", "solver", "reporter"))


def question(n):
    return f"What is {n} times 7?"


def multiply(a: int, b: int) -> str:
    """Multiplies two numbers."""
    return f"By the calculator, the product is {a * b}."


def plain(question, url):
    return runpy.run_path(str(EXAMPLE))["answer"](question, url)


def langgraph(question, url):
    """A supervisor routes by structured output, and the solver loops through a tool."""
    from langchain_core.messages import HumanMessage, SystemMessage
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from pydantic import BaseModel

    class Route(BaseModel):
        next: Literal["poet", "solver", "reporter"]

    model = ChatOpenAI(model=MODEL, base_url=url, stream_usage=True)

    def supervise(state):
        prompt = [SystemMessage("You are a supervisor. Say who is next."), *state["messages"]]
        return model.with_structured_output(Route).invoke(prompt).next

    def worker(name, prompt, model):
        def work(state):
            reply = model.invoke([SystemMessage(prompt), *state["messages"]])
            return {
                "messages": [reply if reply.tool_calls else HumanMessage(reply.text, name=name)]
            }

        return work

    graph = StateGraph(MessagesState)
    graph.add_node("poet", worker("poet", POET, model.bind(stream=True)))
    graph.add_node("solver", worker("solver", SOLVER, model.bind_tools([multiply])))
    graph.add_node("reporter", worker("reporter", REPORTER, model))
    graph.add_node("tools", ToolNode([multiply])).add_node("supervisor", lambda state: {})
    graph.add_edge(START, "supervisor").add_edge("poet", "supervisor").add_edge("tools", "solver")
    graph.add_conditional_edges("supervisor", supervise)
    graph.add_conditional_edges(
        "solver", tools_condition, {"tools": "tools", "__end__": "supervisor"}
    )
    state = graph.compile().invoke({"messages": [HumanMessage(question)]}, {"recursion_limit": 9})
    return state["messages"][-1].text


async def autogen(question, url):
    """A model picks each speaker, and the solver's tool speaks for it."""
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.conditions import MaxMessageTermination
    from autogen_agentchat.teams import SelectorGroupChat
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    info = {"function_calling": True, "vision": False, "json_output": False, "family": "unknown"}
    client = OpenAIChatCompletionClient(
        model=MODEL, base_url=url, model_info=info | {"structured_output": False}
    )
    agents = [
        AssistantAgent("poet", client, system_message=POET),
        AssistantAgent("solver", client, system_message=SOLVER, tools=[multiply]),
        AssistantAgent("reporter", client, system_message=REPORTER),
    ]
    chat = SelectorGroupChat(agents, client, termination_condition=MaxMessageTermination(4))
    try:
        return (await chat.run(task=question)).messages[-1].content
    finally:
        await client.close()


async def agents_sdk(question, url):
    """After the poet, the solver uses a tool and hands off to the reporter. That run streams."""
    from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, Runner, function_tool
    from openai import AsyncOpenAI

    async with AsyncOpenAI(base_url=url) as client:
        own = {
            "model": OpenAIChatCompletionsModel(MODEL, client),
            "model_settings": ModelSettings(include_usage=True),
        }
        reporter = Agent("reporter", instructions=REPORTER, **own)
        tools = [function_tool(multiply)]
        solver = Agent("solver", instructions=SOLVER, tools=tools, handoffs=[reporter], **own)
        verse = await Runner.run(Agent("poet", instructions=POET, **own), question)
        result = Runner.run_streamed(solver, verse.to_input_list())
        async for _ in result.stream_events():
            pass
        return result.final_output


PROGRAMS = {program.__name__: program for program in (plain, langgraph, autogen, agents_sdk)}


class Model:
    """Give it to a LoopbackServer. A word is a token, and a system prompt is cached."""

    def __init__(self):
        self.counted, self._lock = Counter(), threading.Lock()

    @property
    def tokens(self):
        return self.counted["input"] + self.counted["output"]

    def __call__(self, body):
        texts = [str(message.get("content") or "") for message in body["messages"]]
        message = {"role": "assistant", "content": None} | _reply(body, "\n".join(texts))
        read, written = len(" ".join(texts).split()), len(str(message["content"]).split())
        cached = len(texts[0].split()) if body["messages"][0]["role"] == "system" else 0
        with self._lock:
            self.counted.update(calls=1, input=read, output=written, cached=cached)
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        head = {"id": "chatcmpl-1", "created": 1, "model": body["model"], "usage": usage}
        end = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        if not body.get("stream"):
            choices = [end | {"message": message}]
            return Response(head | {"object": "chat.completion", "choices": choices})
        steps = [[{"index": 0, "delta": delta}] for delta in _deltas(message)]
        head |= {"object": "chat.completion.chunk"}
        chunks = [head | {"choices": c, "usage": None} for c in [*steps, [end | {"delta": {}}]]]
        if body.get("stream_options", {}).get("include_usage"):
            chunks.append(head | {"choices": []})
        events = "".join(f"data: {line}\n\n" for line in [*map(json.dumps, chunks), "[DONE]"])
        return Response(events.encode(), headers={"Content-Type": "text/event-stream"})


def _reply(body, text):
    asked = [c["id"] for message in body["messages"] for c in message.get("tool_calls") or ()]
    assert asked == [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"]
    n = int(re.search(r"What is (\d+)", text)[1])
    found = re.search(r"product is (\d+)", text)
    tools = [tool["function"]["name"] for tool in body.get("tools", ())]
    match re.match(r"You are (?:a|in a) (\w+)", text)[1]:
        case "poet":
            return {"content": f"Oh {n}, " + "how the numbers dance tonight " * 12 + "for you!"}
        case "reporter":
            return {"content": f"Answer: {found[1] if found else 0}"}
        case "supervisor":
            has_verse = any(message.get("name") == "poet" for message in body["messages"])
            route = "poet" if not has_verse else "reporter" if found else "solver"
            return {"content": json.dumps({"next": route})}
        case "role":  # AutoGen's selector
            turns = len(re.findall(r"(?m)^(?:poet|solver): ", text.rpartition("\nuser: ")[2]))
            return {"content": ("poet", "solver", "reporter")[turns]}
    if "multiply" in tools and not found:
        return _tool_call(f"call_{n}_{len(asked)}", "multiply", a=n, b=7)
    if "transfer_to_reporter" in tools:
        return _tool_call(f"call_{n}_{len(asked)}", "transfer_to_reporter")
    return {"content": f"Worked out in full, the product is {7 * n}."}


def _tool_call(id, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": id, "type": "function", "function": function}]}


def _deltas(message):
    """In two pieces, as no client may count on one."""
    if text := message["content"]:
        return [{"role": "assistant", "content": text[:5]}, {"content": text[5:]}]
    (call,) = message["tool_calls"]
    arguments = call["function"]["arguments"]
    first = call | {"index": 0, "function": call["function"] | {"arguments": arguments[:1]}}
    rest = {"index": 0, "function": {"arguments": arguments[1:]}}
    return [{"role": "assistant", "tool_calls": [first]}, {"tool_calls": [rest]}]
