from itertools import combinations
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from e2cam.graph.team import Agent, Edge, Team
from e2cam.report.team_diagram import team_diagram


@st.composite
def teams(draw):
    """Of any size and density, with temporal edges that run backwards or to the sender itself."""
    ids = [f"a{i}" for i in range(draw(st.integers(1, 24)))]
    edges = [Edge(a, b) for a, b in combinations(ids, 2)]
    edges += [Edge(a, b, temporal=True) for a in ids for b in ids]
    count = min(len(edges), draw(st.integers(0, 70)))
    role = draw(st.text(" aW数\n", max_size=30))
    agents = tuple(Agent(name, role) for name in ids)
    return Team(agents, tuple(Random(count).sample(edges, count)), rounds=2)


@settings(max_examples=25)
@given(teams())
def test_every_part_is_drawn_once_and_boxes_lie_apart_within_the_frame(team):
    diagram = team_diagram(team)
    parts = [mark.part for mark in [*diagram.boxes, *diagram.arrows]]
    assert sorted(map(str, parts)) == sorted(map(str, [*team.agent_ids, *team.edges]))
    assert len({arrow.line for arrow in diagram.arrows}) == len(diagram.arrows)
    for box in diagram.boxes:
        before = box.corner - diagram.corner
        after = diagram.size - before - box.size
        assert min(before.real, before.imag, after.real, after.imag) >= 0
    for a, b in combinations(diagram.boxes, 2):
        gap, sizes = (a.corner + a.size / 2) - (b.corner + b.size / 2), (a.size + b.size) / 2
        if a.style == "agent":
            assert abs(gap) > 2 * a.radius
        else:
            assert abs(gap.real) >= sizes.real or abs(gap.imag) >= sizes.imag
