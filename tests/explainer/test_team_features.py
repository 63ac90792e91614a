from types import SimpleNamespace

import networkx as nx
import numpy as np
import torch
from builders import teams
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Batch

from e2cam import encoder
from e2cam.explainer.data import Graphs
from e2cam.explainer.features import collated, team_tensors

LENGTHS = SimpleNamespace(embed=lambda texts: torch.tensor([[len(t) / 99, 1] for t in texts]))


def structure(team):
    spatial, temporal = (nx.empty_graph(team.agent_ids, nx.DiGraph) for _ in range(2))
    for edge in team.edges:
        (temporal if edge.temporal else spatial).add_edge(edge.source, edge.target)
    size = len(team.agents)
    for agent in team.agent_ids:
        degrees = [d(agent) for g in (spatial, temporal) for d in (g.in_degree, g.out_degree)]
        relatives = [len(of(spatial, agent)) for of in (nx.ancestors, nx.descendants)]
        yield [*(n / max(1, size - 1) for n in degrees + relatives), 1 / size, 0]


@settings(max_examples=25)
@given(st.lists(teams(), min_size=1, max_size=3))
def test_a_batch_holds_each_teams_structure_in_any_order(some):
    questions = ["?" * len(team.edges) for team in some]
    graphs = Graphs(team_tensors(some, questions, LENGTHS))
    for team, graph in zip(some, graphs, strict=True):
        assert graph.x[:, 4:12].equal(torch.tensor(list(structure(team))))
        ends = [(team.agent_ids[a], team.agent_ids[b]) for a, b in graph.edge_index.T]
        assert ends == [(edge.source, edge.target) for edge in team.edges]
    backwards = collated(team_tensors(some[::-1], questions[::-1], LENGTHS))
    for batch in (graphs.batch(range(len(some))[::-1]), Batch.from_data_list(list(graphs)[::-1])):
        for name in ("x", "edge_index", "edge_attr", "batch"):
            torch.testing.assert_close(batch[name], backwards[name])


def test_the_encoder_embeds_each_text_once_and_forgets_the_least_used(monkeypatch):
    asked = []

    def encode(texts, **_):
        asked.extend(texts)
        return np.array([[ord(text)] for text in texts])

    monkeypatch.setattr(encoder, "_REMEMBERED", 2)
    model = SimpleNamespace(encode=encode)
    monkeypatch.setattr("sentence_transformers.SentenceTransformer", lambda *_, **__: model)
    embed = encoder.TextEncoder("any").embed
    for texts in ("abca", "a", "d", "ab"):
        assert embed(list(texts)).flatten().tolist() == list(map(ord, texts))
    assert asked == list("abcdb")
