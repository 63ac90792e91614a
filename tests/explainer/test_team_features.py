from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from builders import said, teams
from explaining import SMALL, Words, example
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Batch

from e2cam import encoder
from e2cam.explainer.data import LabelData
from e2cam.explainer.features import collated, tensors_of
from e2cam.explainer.relations import Relations
from e2cam.explainer.state import State, part_of, part_rows
from e2cam.graph.team import Agent, Team
from e2cam.runtime.run import Run

QUESTION = "Where was the director of Blue Harbour born?"
TEXTS = {
    "film": "Blue Harbour (film): It is a drama by Ada Quill.",
    "director": "Ada Quill: She comes from Ness.",
    "other": "Tom Reed: He comes from Hull.",
}
READERS = Team(
    [Agent(name, "Reader", documents=[text]) for name, text in TEXTS.items()],
    [("film", "director"), ("film", "other")],
    decider="vote",
)


@settings(max_examples=25)
@given(st.lists(teams(), min_size=1, max_size=3))
def test_a_batch_holds_each_teams_calls_in_any_order(some):
    states = [State.start(f"Why {n}?", team) for n, team in enumerate(some)]
    labels = [example(s.question, s.run.team, needed="a") for s in states]
    graphs = LabelData(labels, SMALL).dataset
    for state, team, graph in zip(states, some, graphs, strict=True):
        assert len(graph.x) == team.calls
        ends = [(state.turns[a], state.turns[b]) for a, b in graph.edge_index.T]
        assert [part_of(ends[row]) for row in part_rows(team)["edge"]] == list(team.edges)
    backwards = collated(tensors_of(states[::-1], Relations(), Words(), {}))
    for batch in (graphs.batch(range(len(some))[::-1]), Batch.from_data_list(list(graphs)[::-1])):
        for name in ("x", "edge_index", "edge_attr", "batch"):
            torch.testing.assert_close(batch[name], backwards[name])


def test_an_edge_says_that_its_senders_text_names_its_readers():
    nodes, (named, unnamed) = Relations()(State.start(QUESTION, READERS), Words())
    assert nodes[:, 3].tolist() == [1, 0, 0]  # the question names the first heading
    assert (named[[1, 2, 4]] > 0).all()  # rare words, and the heading in part and in whole
    assert not unnamed[[1, 2, 4]].any()
    assert not Relations(between_agents=False)(State.start(QUESTION, READERS), Words())[1].any()


def test_a_message_is_related_once_it_is_said_and_only_if_someone_can_read_it():
    def features(team, speaker):
        calls = said(speaker, None, "Ask Tom Reed.", 1, 1).values()
        return Relations()(State(QUESTION, Run(team, tuple(calls))), Words())

    _, edges = features(READERS, "film")
    assert edges[:, [4, 22]].tolist() == [[1, 0], [0, 1]]  # as held, and as said
    silent = replace(READERS, edges=())
    assert features(silent, "film")[0] == pytest.approx(features(silent, "other")[0])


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
