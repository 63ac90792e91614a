"""From each real framework, through labels and pruning, and back into it."""

import asyncio
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import openai
import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow
from autogen_ext.models.openai import OpenAIChatCompletionClient
from builders import Scripted, with_runner
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import convert_to_openai_messages
from langgraph.graph import START, MessagesState, StateGraph
from loopback import LoopbackServer, error
from talk import heard, speaker

import e2cam
from e2cam.frameworks.steps import exported_turns
from e2cam.runtime.run import RunSpec

NAMES = ("planner", "guesser", "solver", "checker")
EDGES = [(a, b) for index, a in enumerate(NAMES) for b in NAMES[index + 1 :]]
TASKS = [e2cam.make_task(f"What is {n} + {4 - n}?", 4) for n in range(3)]


class LangChainClient(SimpleChatModel):
    url: str
    model: str
    _llm_type = "loopback"

    def _call(self, messages, stop=None, run_manager=None):
        with openai.OpenAI(base_url=self.url, api_key="none") as client:
            chat = convert_to_openai_messages(messages)
            reply = client.chat.completions.create(model=self.model, messages=chat)
        return reply.choices[0].message.content


class LangGraph:
    @staticmethod
    def client(server):
        return LangChainClient(url=server.url, model=server.model)

    @staticmethod
    def imported(server):
        graph = StateGraph(MessagesState)
        for name in (*NAMES, "judge"):
            graph.add_node(name, lambda state: {}, metadata={"role": name, "prompt": f"Be {name}."})
        graph.add_edge(START, "planner").add_edge("checker", "judge")
        for index, name in enumerate(NAMES[1:], 1):
            graph.add_edge(list(NAMES[:index]), name)
        return e2cam.from_langgraph(graph.compile(), decider="judge")

    @staticmethod
    def answers(team, llm, questions, kind="number"):
        graph = e2cam.to_langgraph(team, llm, kind=kind)
        first, *rest = ({"question": question} for question in questions)
        states = [graph.invoke(first), *(asyncio.run(graph.ainvoke(state)) for state in rest)]
        return [state["answer"] for state in states]


class AutoGen:
    @staticmethod
    def client(server):
        abilities = ("vision", "function_calling", "json_output", "structured_output")
        info = dict.fromkeys(abilities, False) | {"family": "unknown"}
        return OpenAIChatCompletionClient(
            model=server.model, base_url=server.url, api_key="none", model_info=info
        )

    @classmethod
    def imported(cls, server):
        builder, client = DiGraphBuilder(), cls.client(server)
        for name in (*NAMES, "judge"):
            builder.add_node(AssistantAgent(name, client, system_message=f"Be {name}."))
        for source, target in [*EDGES, ("checker", "judge")]:
            builder.add_edge(source, target)
        flow = GraphFlow(builder.get_participants(), builder.build())
        return e2cam.from_graphflow(flow, decider="judge")

    @staticmethod
    def answers(team, llm, questions, kind="number"):
        async def main():
            flow = e2cam.to_graphflow(team, llm, kind=kind)
            return [(await flow.run(task=question)).messages[-1].content for question in questions]

        return asyncio.run(main())


def relay(body):
    """The answer 4 passes only from each agent to the next, so only those edges matter."""
    name = speaker(body)
    before = dict(zip((*NAMES[1:], "decider"), NAMES, strict=True)).get(name)
    knows = not before or f"<{before} says> Answer: 4" in body["messages"][1]["content"]
    return f"<{name} says> Answer: {4 if knows else 5}"


frameworks = pytest.mark.parametrize("framework", [LangGraph, AutoGen])


@frameworks
def test_a_rebuilt_team_withholds_the_pruned_messages(framework, caplog):
    with LoopbackServer(relay) as server:
        llm = e2cam.Server(server.url, server.model, sampling=e2cam.Sampling(temperature=0.3))
        team = framework.imported(server)
        assert "an agent reads only" in caplog.text
        assert [(e.source, e.target) for e in team.edges] == EDGES
        assert (team.agent("solver").prompt, team.decider) == ("Be solver.", "Be judge.")

        assert e2cam.label(team, TASKS, llm, out="labels", options={"repetitions": 1}).labelled == 3
        explainer = e2cam.train("labels", out="explainer", trainer={"max_epochs": 40})
        pruned = explainer.prune(team, TASKS[0], "E50+N25")
        assert len(pruned.agents) == 3
        assert 0 < len(pruned.edges) <= 3

        def requests_of(work):
            server.requests.clear()
            work()
            return {speaker(body): body for body in server.requests}, len(server.requests)

        def rebuilt(team, model):
            return requests_of(lambda: framework.answers(team, model, [TASKS[0].question]))

        # In a chain, the framework holds every earlier message when an agent's turn comes.
        chain = explainer.prune(team, TASKS[0], "E50+N0")
        assert [(e.source, e.target) for e in chain.edges] == list(pairwise(NAMES))
        for smaller in (pruned, chain):
            sent, count = rebuilt(smaller, llm)
            assert count == len(smaller.agents) + 1
            senders = {a: [e.source for e in smaller.edges_into(a)] for a in smaller.agent_ids}
            assert {name: heard(body) for name, body in sent.items()} == senders | {
                "decider": list(smaller.agent_ids)
            }
        assert Counter(map(len, map(heard, rebuilt(team, llm)[0].values()))) == Counter(range(5))

        server.requests.clear()
        e2cam.label(smaller, TASKS[:1], llm, out="again", cache_dir="fresh", max_calls=30)
        labelled = [body | {"seed": None} for body in server.requests]
        assert all(body | {"seed": None} in labelled for body in sent.values())
        natively, _ = rebuilt(smaller, framework.client(server))
        for name, body in sent.items():
            chat = [(m["role"], m["content"]) for m in natively[name]["messages"]]
            assert chat == [(m["role"], m["content"]) for m in body["messages"]]


@frameworks
def test_rounds_functions_votes_and_odd_names_run_as_in_labelling(framework):
    turns = []

    def echo(turn):
        turns.append(turn.chat)
        colour = "red" if "first" in turn.question else "green"
        return f"{turn.agent} heard {len(turn.messages)}. Answer: {colour}"

    names = ("user", "a b:c", "a_b_c")
    agents = [e2cam.Agent(name, "Echo", function=e2cam.versioned(echo, 1)) for name in names]
    edges = [names[:2], e2cam.Edge(names[1], names[0], True), e2cam.Edge(names[2], names[2], True)]
    team = e2cam.Team(agents, edges, decider="vote", rounds=2)
    tasks = [e2cam.make_task(f"The {n}?", "A", choices=["red", "green"]) for n in ("first", "next")]

    answers = framework.answers(team, None, [task.statement for task in tasks], kind="choice")

    assert answers == ["user heard 1. Answer: red", "user heard 1. Answer: green"]
    deployed = sorted(map(str, turns))

    class Direct(Scripted):
        async def complete(self, request):
            return await request.answer()

    turns.clear()
    for task in tasks:
        with_runner(Direct(), lambda runner, task=task: runner.measure(RunSpec(team, task, ())))
    assert len(deployed) == 12
    assert deployed == sorted(map(str, turns))


@frameworks
def test_any_id_names_a_step(framework):
    names = ("写手", "1st", "x²", "decider")
    agents = [e2cam.Agent(name, "Echo", function=lambda turn: turn.agent) for name in names]
    team = e2cam.Team(agents, decider_function=lambda turn: " ".join(m.text for m in turn.messages))
    assert framework.answers(team, None, ["Who?"]) == [" ".join(names)]
    assert [step.name for step in exported_turns(team, "text")] == [
        "写手",
        "_1st",
        "x_",
        "decider_",
        "decider",
    ]


@frameworks
def test_a_failed_call_stops_the_run_with_its_cause(framework):
    team = e2cam.Team([e2cam.Agent("a", "Critic")])
    with LoopbackServer(lambda body: error(400, "maximum context length")) as server:
        llm = e2cam.Server(server.url, server.model)
        with pytest.raises(Exception, match=r"a has no reply\. The prompt does not fit"):
            framework.answers(team, llm, ["Why?"])
    with pytest.raises(e2cam.E2camError, match=r"or an e2cam\.Server"):
        framework.answers(team, e2cam.Local(), ["Why?"])
    with pytest.raises(e2cam.E2camError, match="Did you mean 'number'"):
        framework.answers(replace(team, decider="vote"), llm, ["Why?"], kind="numbers")
