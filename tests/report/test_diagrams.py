from itertools import combinations, pairwise
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from e2cam.graph.team import Agent, Edge, Team
from e2cam.io.bundled import PIPELINES
from e2cam.labeling.cam.pipeline import read_pipeline
from e2cam.report.diagram import MOST_ROUNDS, pipeline_diagram, team_diagram


@st.composite
def teams(draw):
    """Of any size and density, with temporal edges that run backwards or to the sender itself."""
    ids = [f"a{i}" for i in range(draw(st.integers(1, 24)))]
    rounds = draw(st.integers(1, MOST_ROUNDS + 1))
    edges = [Edge(a, b) for a, b in combinations(draw(st.permutations(ids)), 2)]
    edges += [Edge(a, b, temporal=True) for a in ids for b in ids if rounds > 1]
    count = min(len(edges), draw(st.integers(0, 70)))
    role = draw(st.text(" aW数\n", max_size=30))
    agents = tuple(Agent(name, role, documents=["Text."] * (n % 3)) for n, name in enumerate(ids))
    return Team(agents, tuple(Random(count).sample(edges, count)), rounds=rounds)


def overlap(corner, size, box):
    gap, room = (corner + size / 2) - (box.corner + box.size / 2), (size + box.size) / 2
    return abs(gap.real) < room.real and abs(gap.imag) < room.imag


def check_nothing_is_hidden(diagram):
    calls = [box for box in diagram.boxes if box.style == "call"]
    rows = [box for box in diagram.boxes if box.style != "call"]
    for boxes in (calls, rows):
        assert not any(overlap(a.corner, a.size, b) for a, b in combinations(boxes, 2))
    corners = [point for box in diagram.boxes for point in (box.corner, box.corner + box.size)]
    for point in [*corners, *(point for arrow in diagram.arrows for point in arrow.points)]:
        before, after = point - diagram.corner, diagram.corner + diagram.size - point
        assert min(before.real, before.imag, after.real, after.imag) >= 0
    for arrow in diagram.arrows:
        for a, b in pairwise(arrow.points):
            corner = complex(a.real, min(a.imag, b.imag))
            size = complex(b.real - a.real, abs(b.imag - a.imag))
            assert size.real > 0
            assert not any(overlap(corner, size, call) for call in calls)


@settings(max_examples=25)
@given(teams())
def test_rounds_run_from_left_to_right_and_no_label_hides_another(team):
    diagram, rounds = team_diagram(team, {}), min(team.rounds, MOST_ROUNDS)
    check_nothing_is_hidden(diagram)
    turns = {a: [box for box in diagram.boxes if box.part == a] for a in team.agent_ids}
    by_round = [[box.corner.real for box in boxes] for boxes in zip(*turns.values(), strict=True)]
    assert len(by_round) == rounds
    assert all(max(earlier) < min(later) for earlier, later in pairwise(by_round))
    for edge in team.edges:
        arrows = [arrow for arrow in diagram.arrows if arrow.part == edge]
        labels = [box for box in diagram.boxes if box.part == edge]
        senders, readers = turns[edge.source][: len(arrows)], turns[edge.target][edge.temporal :]
        for arrow, label, sender, reader in zip(arrows, labels, senders, readers, strict=True):
            assert overlap(arrow.points[0] - 1, 0, sender)
            assert overlap(arrow.points[-1] + 16, 0, label)
            assert overlap(label.corner, label.size, reader)


@pytest.mark.parametrize("file", sorted(PIPELINES.glob("*.yaml")), ids=lambda file: file.stem)
def test_a_pipeline_has_a_row_for_each_feature_and_reading(file):
    pipeline = read_pipeline(file)
    reads = [Edge(name, stage.id) for stage in pipeline.stages for name in stage.reads]
    diagram = pipeline_diagram(pipeline, reads)
    check_nothing_is_hidden(diagram)
    assert [arrow.part for arrow in diagram.arrows] == reads
    rows = {box.part for box in diagram.boxes if box.style != "call"}
    assert rows == {*pipeline.features, *pipeline.readings}
