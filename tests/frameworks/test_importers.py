import json
import re
import sys
from functools import partial
from typing import Literal

import networkx as nx
import numpy as np
import pytest
import torch
from autogen_agentchat.agents import (
    AssistantAgent,
    MessageFilterAgent,
    MessageFilterConfig,
    PerSourceFilter,
)
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow
from autogen_ext.models.replay import ReplayChatCompletionClient
from builders import team_of, teams
from hypothesis import given, settings
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command
from scipy.sparse import csr_array
from torch_geometric.data import Data

import e2cam
from e2cam import Agent, E2camError

CHAIN = team_of("abc", "ab bc")


def refused(*words):
    return pytest.raises(E2camError, match=".*".join(map(re.escape, words)))


@settings(max_examples=25)
@given(teams())
def test_networkx_and_its_json_give_the_team_back(team):
    graph = e2cam.to_networkx(team)
    assert e2cam.from_networkx(graph) == team
    for key in ("edges", "links"):
        data = json.loads(json.dumps(nx.node_link_data(graph, edges=key)))
        assert e2cam.from_networkx(data) == team


def test_networkx_keeps_documents_and_passes_over_its_own_attributes():
    team = e2cam.Team([Agent("a", "Reader", "Read.", documents=["A text."])])
    graph = e2cam.to_networkx(team)
    graph.nodes["a"]["colour"] = "red"
    assert e2cam.from_networkx(graph) == team


def test_networkx_asks_for_what_it_lacks():
    graph = nx.DiGraph(["ab", "bc"])
    with refused("nodes do: b, c", "Agent('b'"):
        e2cam.from_networkx(graph, CHAIN.agents[:1])
    with refused("no node 'z'"):
        e2cam.from_networkx(graph, [Agent("z", "Critic")])
    with refused("c reads b"):
        e2cam.from_networkx(graph, CHAIN.agents, decider="b")
    with refused("Did you mean 'vote'"):
        e2cam.from_networkx(graph, CHAIN.agents, decider="votes")
    with refused("directed"):
        e2cam.from_networkx(nx.node_link_data(nx.Graph(graph)), CHAIN.agents)
    with refused("not node-link data"):
        e2cam.from_networkx({"vertices": []})
    judged = e2cam.from_networkx(graph, CHAIN.agents, decider="c")
    assert judged == team_of("ab", "ab", decider="Prompt c")
    graph.add_edge("c", "a")
    with refused("a -> b -> c -> a", "Edge('c', 'a', temporal=True)"):
        e2cam.from_networkx(graph, CHAIN.agents)


def test_matrices_and_pyg_run_from_the_speaker_to_the_reader():
    matrix = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    for form in (list, np.array, torch.tensor, csr_array):
        assert e2cam.from_adjacency(form(matrix), CHAIN.agents) == CHAIN
    data = Data(edge_index=torch.tensor([[0, 1], [1, 2]]))
    assert e2cam.from_pyg(data, CHAIN.agents) == CHAIN
    assert e2cam.from_pyg(data, ["Critic"] * 4).agent_ids == ("a1", "a2", "a3", "a4")
    for bad, cause in [([[0, 1]], "shape"), ([[0], [1, 0]], "square"), (np.eye(3) / 2, "weights")]:
        with refused(cause):
            e2cam.from_adjacency(bad, CHAIN.agents)
    with refused("cycle: a -> a"):
        e2cam.from_adjacency(np.eye(3), CHAIN.agents)
    with refused("3 nodes, and 2 roles"):
        e2cam.from_pyg(data, ["Critic"] * 2)
    with refused("'Poet' of agent a1 is not built in"):
        e2cam.from_pyg(data, ["Poet"] * 3)


def test_mermaid_keeps_markup_as_text():
    agents = [Agent("end", 'x"] --> y <b>`#`\n%%{init}%%'), Agent("é;", "Critic")]
    text = e2cam.to_mermaid(e2cam.Team(agents, [e2cam.Edge("end", "é;", True)], "vote", 2))
    _, first, second, *rest = map(str.strip, text.splitlines())
    label = re.fullmatch(r'n0\["end<br>((?:[\w ]|#\d+;)*)"\]', first)[1]
    assert re.sub(r"#(\d+);", lambda m: chr(int(m[1])), label) == 'x"] --> y <b>`#` %%{init}%%'
    assert second == 'n1["é#59;<br>Critic"]'
    assert rest[:2] == ['decider(["vote"])', "n0 -->|previous round| n1"]


def langgraph_of(edges="ab bc", **nodes):
    graph = StateGraph(MessagesState)
    for name in "abc":
        graph.add_node(name, nodes.get(name, lambda state: {}))
    for source, target in [(START, "a"), *edges.split()]:
        graph.add_edge(source, target)
    return graph


def test_langgraph_is_read_in_every_form_and_loses_no_code():
    graph = langgraph_of()
    for form in (graph, graph.compile()):
        assert e2cam.from_langgraph(form, CHAIN.agents) == CHAIN
        with refused("nodes do: a, b, c"):
            e2cam.from_langgraph(form)
    browsing = langgraph_of(a=lambda state: state["page"].goto("about:blank"))
    wrapped = [Agent(name, "Reader", function=e2cam.versioned(str, "1")) for name in "abc"]
    for form, lost in [(browsing, "a."), (graph.compile().get_graph().to_json(), "a, b, c.")]:
        with refused(f"code or tools of these nodes: {lost}", "topology=program", "function="):
            e2cam.from_langgraph(form, CHAIN.agents)
        assert e2cam.from_langgraph(form, wrapped) == e2cam.Team(wrapped, CHAIN.edges)
    with refused("not a str"):
        e2cam.from_langgraph("graph.json")


def test_langgraph_routers_and_cycles_are_named():
    def declared(state) -> Command[Literal["c"]]:
        return Command()

    async def hidden(target, state):
        return Command(goto=target)

    def elsewhere(state):
        return hidden("c", state)

    looping = langgraph_of().add_conditional_edges("c", lambda state: END, ["b", END])
    for graph, words in [
        (looping.compile(), ["c -> b or __end__", "topology=program", "b -> c -> b", "rounds=2"]),
        (looping.compile().get_graph().to_json(), ["c -> b", "b -> c -> b"]),
        (langgraph_of().add_conditional_edges("a", lambda state: "c"), ["a -> undeclared"]),
        (langgraph_of("ab", b=declared), ["b -> c (Command"]),
        (langgraph_of(a=partial(hidden, "c")), ["a -> undeclared"]),
        (langgraph_of("ab", b=elsewhere), ["no edge reaches c"]),
        (langgraph_of("ab bc ca"), ["cycle: a -> b -> c -> a"]),
    ]:
        with refused(*words):
            e2cam.from_langgraph(graph, CHAIN.agents)


def assistant(name, **options):
    info = {"function_calling": True, "vision": False, "json_output": False, "family": "unknown"}
    client = ReplayChatCompletionClient([], info | {"structured_output": False})
    return AssistantAgent(name, client, system_message=f"Prompt {name}", **options)


def flow_of(*edges, **agents):
    builder = DiGraphBuilder()
    for name in "abc":
        builder.add_node(agents.get(name) or assistant(name))
    for ends, options in edges or [("ab", {}), ("bc", {})]:
        builder.add_edge(*ends, **options)
    return GraphFlow(builder.get_participants(), builder.build())


def test_graphflow_brings_prompts_and_filters_but_no_tools():
    def search(query: str) -> str:
        """Searches."""
        return query

    only_a = MessageFilterConfig(per_source=[PerSourceFilter(source=s) for s in ("user", "a")])
    flow = flow_of(c=MessageFilterAgent("c", assistant("c"), only_a))
    for form in (flow, flow.dump_component(), flow.dump_component().model_dump()):
        team = e2cam.from_graphflow(form)
        assert team.agents == tuple(Agent(n, n, f"Prompt {n}") for n in "abc")
        assert team.edges == team_of("abc", "ab ac").edges
    graph = flow.dump_component().config["graph"]
    assert e2cam.from_graphflow(graph, CHAIN.agents) == CHAIN
    with_tool = flow_of(b=assistant("b", tools=[search]))
    runs_code = flow_of().dump_component().model_dump()
    runs_code["config"]["participants"][1]["provider"] = "agents.CodeExecutorAgent"
    for form in (with_tool, with_tool.dump_component(), runs_code):
        with refused("code or tools of these nodes: b.", "topology=program", "function="):
            e2cam.from_graphflow(form, CHAIN.agents)


def test_graphflow_conditions_and_cycles_are_named():
    start, again, done = ("ab", {}), {"condition": "AGAIN"}, {"condition": "DONE"}
    either = {"activation_condition": "any"}
    for flow, words in [
        (flow_of(start, ("bc", {"condition": lambda message: True})), ["b -> c (if a function"]),
        (flow_of(start, ("bb", again), ("bc", done)), ["'AGAIN'", "'DONE'", "cycle: b -> b"]),
        (flow_of(("ac", either), ("bc", either)), ["c starts on any"]),
    ]:
        with refused(*words):
            e2cam.from_graphflow(flow)


@pytest.mark.parametrize(
    ("extra", "module", "calls"),
    [
        ("langgraph", "langgraph.graph", ("from_langgraph", "to_langgraph")),
        ("autogen", "autogen_agentchat.teams", ("from_graphflow", "to_graphflow")),
    ],
)
def test_a_missing_framework_names_its_extra(extra, module, calls, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"e2cam.frameworks.{calls[1]}", raising=False)
    importer, builder = (getattr(e2cam, name) for name in calls)
    for call in (importer, partial(builder, kind="text")):
        with refused(f'pip install "e2cam[{extra}]"'):
            call(CHAIN)
